"""The 16- and 32-bit kernels against the interpreter, and a support vector machine that runs on them."""

import re

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import edgesmith
from edgesmith.ir import ops
from tests.support.layers import Layers, check
from tests.support.pipelines import digits, fitted

pytestmark = pytest.mark.usefixtures("emulator")


def test_edge_sizes_whole_ranges_and_odd_addresses():
    b, inputs, outputs = Layers(0, np.int16), {}, []

    def values(shape, dtype):
        return b.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def feed(shape, dtype):
        """A view that starts at its input's second element."""
        name = f"in{len(inputs)}"
        inputs[name] = values([np.prod(shape) + 1], dtype)
        return b.reshape(b.slice(b.input(name, inputs[name].shape, dtype), {0: slice(1, None)}), shape)

    for shape, count in (((1, 1), 1), ((3, 13), 32), ((1, 2, 65), 257), ((1, 7), 545)):
        weights, bias = values((count, shape[-1]), np.int16), values(count, np.int32)
        outputs.append(b.add(ops.Dense(), feed(shape, np.int16), b.constant(weights), b.constant(bias)))
    for depth in (3, 64, 130):
        outputs.append(b.add(ops.MatMul(), feed((1, depth), np.int16), feed((depth, 1), np.int16)))
    for size in (16, 33, 128, 160):
        x = b.binary("mul", feed((1, size), np.int32), b.cast(feed((1, size), np.int16), np.int32))
        x = b.binary("sub", b.binary("add", x, feed((1, 1), np.int32)), b.constant(values(size, np.int32)))
        amounts = b.constant(b.random.integers(-3, 36, size), np.int32)
        x = b.binary("max", b.binary("shl", x, amounts), b.binary("min", b.binary("shr", x, amounts), 2**30))
        x = b.binary("and", b.binary("shr", x, 3), -(2**31) + 0xFFFFFF)
        x = b.clamp(b.cast(x, np.int16), -30_000, 20_000) if size != 33 else x
        outputs.append(b.cast(x, np.int32) if size == 128 else x)
    bundle = check(b.model(*outputs), inputs, target="dsp")
    assert all(step.kernel.startswith("hvx int") for step in bundle.report.steps)


def test_a_support_vector_machine_in_fixed_point(tmp_path):
    model = fitted(tmp_path / "digits.onnx", digits(4), StandardScaler(), SVC())
    options = {"quantize": "int8", "calibration": {"x": model.training[:100]}}
    tuned, plain = (edgesmith.compile(model.path, "dsp", optimize=on, **options) for on in (True, False))
    fast, slow = (bundle.measure({"X": model.x}) for bundle in (tuned, plain))
    assert np.mean(fast.outputs["output_label"].ravel() == model.estimator.predict(model.x)) >= 0.99
    for name, array in slow.outputs.items():
        np.testing.assert_array_equal(fast.outputs[name], array)
    assert slow.report.counters["packets"] >= 15 * fast.report.counters["packets"]

    # Firmware has the header's figures to scale its features by.
    tuned.save(tmp_path / "bundle")
    header, encoding = (tmp_path / "bundle" / "digits_net.h").read_text(), tuned.report.inputs[0].encoding
    for macro, expected in (("SCALES", encoding.scale), ("OFFSETS", encoding.zero_point)):
        listed = re.search(rf"DIGITS_INPUT0_{macro} {{(.*)}}", header)[1]
        np.testing.assert_allclose(
            [float(item.strip(" (f)")) for item in listed.split(",")], expected, rtol=1e-6
        )
