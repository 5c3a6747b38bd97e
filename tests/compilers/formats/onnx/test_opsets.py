"""What changed meaning or place between opsets."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper

from edgesmith.errors import ModelError, UnsupportedError

TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_flattens_before_opset_13(net, opset):
    net.opset = opset
    x = net.input(2, 3, 4)
    for kind, axis in product(("Softmax", "LogSoftmax", "Hardmax"), ({}, {"axis": 0}, {"axis": 1})):
        net.out(kind, x, **axis)
    net.check()


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_resizing_before_opset_11(net, kind, opset):
    net.opset = opset
    x = net.input(1, 2, 5, 7)
    factors = [[1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 1.5, 2.2]] + [[1.0, 1.0, 0.6, 0.7]] * (kind == "Resize")
    for mode, scales in product(("nearest", "linear"), factors):
        if opset == 7:
            net.out(kind, x, mode=mode, scales=scales)
        else:
            net.out(kind, x, scales, mode=mode)
    net.check(compiled=opset == 9)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_resize_mode(net, transform):
    net.opset = 19
    x = net.input(1, 2, 5, 6)
    modes = [{"mode": "nearest", "nearest_mode": rounding} for rounding in ROUNDINGS]
    modes += [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    ]
    for mode in modes:
        how = {"coordinate_transformation_mode": transform, **mode}
        for scales in ([2.0, 2.0], [1.7, 0.6], [0.5, 3.0], [1.1, 1.0]):
            net.out("Resize", x, "", [1.0, 1.0, *scales], **how)
        for sizes in ([1, 13], [8, 4], [15, 9]):
            net.out("Resize", x, "", "", [1, 2, *sizes], **how)
    net.check(compiled=False)


def test_the_rarer_resize_modes(net):
    net.opset = 18
    x, crop = net.input(1, 2, 8, 6), {"coordinate_transformation_mode": "tf_crop_and_resize"}
    region = [0.0, 0.0, 0.2, -0.3, 1.0, 1.0, 1.2, 0.9]
    net.out("Resize", x, region, "", [1, 2, 5, 5], mode="linear", extrapolation_value=3.0, **crop)
    net.out("Resize", x, "", "", [1, 2, 3, 4], mode="linear", antialias=1)
    net.out("Resize", x, "", "", [1, 2, 3, 4], mode="cubic", antialias=1, exclude_outside=1)
    net.out("Resize", x, "", "", [4, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    net.check()


def test_the_transform_that_only_opset_11_has(net):
    net.opset = 11
    how = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    nothing = np.zeros(0, np.float32)
    net.out("Resize", net.input(1, 2, 5, 6), nothing, nothing, [1, 2, 8, 4], **how)
    net.check(compiled=False)


@pytest.mark.parametrize("opset", range(7, 24))
def test_attributes_that_became_inputs(net, opset):
    net.opset = opset
    x = net.input(4, 1, 6)

    def case(kind, since, arguments, **fixed):
        if opset >= since:
            net.out(kind, x, *arguments.values(), **fixed)
        else:
            net.out(kind, x, **arguments, **fixed)

    case("Clip", 11, {"min": -0.5, "max": 0.25})
    case("Pad", 11, {"pads": [0, 1, 2, 1, 0, 0], "value": 1.5})
    case("Slice", 10, {"starts": [1, -4], "ends": [3, 100], "axes": [0, 2]})
    case("Split", 13, {"split": [1, 3]}, outputs=2)
    case("Squeeze", 13, {"axes": [1]})
    case("Unsqueeze", 13, {"axes": [0, 4]})
    case("ReduceSum", 13, {"axes": [0]}, keepdims=0)
    case("ReduceMean", 18, {"axes": [0, 2]})
    case("Dropout", 12, {"ratio": 0.5})
    case("TopK", 10, {"k": [2] if opset >= 10 else 2}, outputs=2)
    net.out("Selu", x)
    net.out("Softsign", x)
    net.out("BatchNormalization", x, [2.0], [0.5], [0.1], [1.5])
    net.check(compiled=opset == 7)


def test_a_weight_that_is_also_listed_as_an_input(net):
    net.out("Add", net.input(3), net.normal(3))
    net.inputs.append(helper.make_tensor_value_info("w0", 1, [3]))
    net.check(compiled=False)
    assert [port.name for port in net.load().graph.inputs] == ["x0"]


def test_opsets_out_of_range(net):
    net.out("Add", net.input(2, 3), net.normal(2), broadcast=1, axis=0)
    for net.opset, message in [(6, "version_converter"), (999, "opset 999")]:
        with pytest.raises(UnsupportedError, match=message):
            net.load()


def test_an_attribute_of_another_opset_is_not_ignored(net):
    net.out("ReduceSum", net.input(2, 3), axes=[0])
    with pytest.raises(ModelError, match='attribute "axes"'):
        net.load()


def test_normalisations(net):
    net.opset = 21
    x = net.input(2, 6, 3, 4)
    net.out("InstanceNormalization", x, net.normal(6), net.normal(6))
    net.out("GroupNormalization", x, net.normal(6), net.normal(6), num_groups=3)
    net.out("LayerNormalization", x, net.normal(3, 4), axis=2, outputs=3)
    net.out("LRN", x, size=3, alpha=0.5)
    net.out("LpNormalization", x, axis=1)
    rows, last = net.input(1, 3, 4), (net.normal(4), net.normal(4))
    net.out("com.microsoft.SkipLayerNormalization", rows, net.input(1, 3, 4), *last, net.normal(4))
    for kind in ("BiasGelu", "FastGelu"):
        net.out(f"com.microsoft.{kind}", rows, net.normal(4))
    net.out("com.microsoft.QuickGelu", rows)
    net.check()


def test_float16_is_held_as_float32(net):
    dtype = np.float16
    product_ = net.op(
        "MatMul", net.input(value=net.normal(2, 8).astype(dtype)), net.normal(8, 3).astype(dtype)
    )
    net.out("Cast", net.out("Tanh", product_), to=1)
    net.check(tolerance=1e-3)
    graph = net.load().graph
    assert [port.source.dtype for port in graph.inputs + graph.outputs] == [dtype, dtype, np.float32]
    assert f"{np.dtype(dtype)} tensors are held and computed as float32" in graph.notes[0]


def test_bfloat16_ports_are_float32(net):
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    x = net.normal(4).astype(bfloat16)
    net.out("Neg", net.input(value=x))
    net.feed["x0"] = x.astype(np.float32)
    np.testing.assert_array_equal(net.compiled()["Neg0_0"], -net.feed["x0"], strict=True)


def test_the_image_scaler_of_early_models(net):
    net.opset = 8
    net.out("ImageScaler", net.input(1, 3, 2, 2), scale=0.5, bias=[1.0, 2.0, 3.0])
    net.check(compiled=False)


def test_spectra(net):
    signal = net.input(2, 40, 1)
    net.out("STFT", signal, 6, net.op("HannWindow", 16))
    net.out("STFT", net.input(1, 30), 5, "", 12, onesided=0)
    for points in (16, 50):
        net.out("DFT", signal, points, onesided=1)
    net.check()


def test_complex_and_inverse_spectra(net):
    signal = net.input(2, 5, 3, 2)
    for points in ("", np.int64(4), np.int64(9)):
        net.out("DFT", signal, points, axis=1)
    net.out("DFT", signal, axis=1, inverse=1, onesided=1)
    net.check(compiled=False)


def test_the_short_time_spectrum_of_a_complex_signal(net):
    signal, taper = net.normal(1, 8, 2), net.normal(4)
    name = net.out("STFT", net.input(value=signal), np.int64(2), taper, onesided=0)
    frames = np.lib.stride_tricks.sliding_window_view(signal @ [1, 1j], 4, axis=1)[:, ::2]
    np.testing.assert_allclose(net.interpreted()[name] @ [1, 1j], np.fft.fft(frames * taper), atol=1e-5)
