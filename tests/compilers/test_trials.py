"""What a trial takes an output for, and what it draws. ONNX Runtime or LiteRT gives the bundle's side."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import edgesmith
from edgesmith.datasets import DataOptions, fit
from edgesmith.datasets.conventions import Conventions
from edgesmith.ir.ops.selection import intersection_over_union
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize.running import subject_of
from edgesmith.trials import run_trial
from tests.support import recordings
from tests.support.onnx_net import Net
from tests.support.oracles import litert, onnx_runtime


def tried(path, data, change=lambda outputs: outputs, **stated):
    graph, options = run_passes(edgesmith.load(path).graph, CANONICAL), DataOptions.parse(stated)
    samples = fit(data, [x.source for x in graph.inputs], options, None, Conventions.of_graph(graph))
    oracle = litert if path.suffix == ".tflite" else onnx_runtime

    def run(inputs):
        outputs = oracle(path, {name: array[0] for name, array in inputs.items()})
        return change({y.name: outputs[y.name][None] for y in graph.outputs})

    return run_trial(subject_of(graph, samples), run, graph, options)


def pixels(drawing):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(drawing.image.partition(",")[2]))))


def test_two_face_detectors_box_the_same_face(corpus, tmp_path):
    photo = np.load(corpus / "data/imagenet_photos_6.npz")["x"][0]
    Image.fromarray(photo).save(tmp_path / "photo.png")
    models = corpus / "models/onnx"
    ultraface = tried(models / "ultraface_rfb_320.onnx", tmp_path, resize="stretch", mean=127, scale=1 / 128)
    yunet = tried(
        models / "yunet_n_320.onnx",
        tmp_path,
        resize="stretch",
        scale=1,
        bgr=True,
        classes=["background", "face"],
    )
    for report in (ultraface, yunet):
        assert (report.kind, report.agrees, report.compiled) == ("boxes", True, [])
        shown = pixels(report.sample_drawings[0])
        np.testing.assert_allclose(shown.mean(axis=(0, 1)), photo.mean(axis=(0, 1)), atol=1)
    first, second = (report.compiled_drawings[0].boxes[0] for report in (ultraface, yunet))
    # The corpus's manifest has the scores.
    assert (round(first.score, 2), round(second.score, 2), second.label) == (1, 0.94, "face")
    assert intersection_over_union(np.array(first.corners), np.array([second.corners])) > 0.7


def test_chosen_boxes_are_drawn_and_compared(cases):
    path, data = cases / "modern/ssd_head.tflite", np.random.default_rng(0).normal(size=(1, 32, 4))
    boxes, _, scores, _ = litert(path, {"x": data.astype(np.float32)}).values()
    report = tried(path, data)
    best = report.reference_drawings[0].boxes[0]
    assert report.agrees and best.score == pytest.approx(scores.max())
    np.testing.assert_allclose(best.corners, boxes[0, scores.argmax(), [1, 0, 3, 2]], atol=1e-5)
    assert not tried(path, data, lambda outputs: outputs | {report.output: boxes[None] + 0.3}).agrees


@pytest.mark.parametrize("end", ["logits", "channels last", "classes", "one probability"])
def test_a_segmenter_gives_a_mask(end, tmp_path):
    net, image = Net(tmp_path), np.zeros((1, 3, 16, 24), np.float32)
    image[:, 1, :, :6] = 1
    weights = np.array([[0, 0, 0], [0, 9, 0], [0, 0, 0], [0, 0, 0]], np.float32)[..., None, None]
    logits = net.op("Conv", net.input(value=image), weights, [1.0, -4, 0, 0], strides=[2, 2])
    if end == "one probability":
        net.out("Sigmoid", net.op("Slice", logits, [1], [2], [1]))
    elif end == "classes":
        net.out("ArgMax", logits, axis=1)
    else:
        net.out("Transpose", logits, perm=[0, 1, 2, 3] if end == "logits" else [0, 2, 3, 1])
    net.load()
    report = tried(net.path, image, classes=["ground", "leaf"])
    mask = report.compiled_drawings[0]
    assert (report.kind, report.agrees, report.compiled) == ("mask", True, [])
    assert [(area.label, area.share) for area in mask.areas] == [("ground", 0.75), ("leaf", 0.25)]
    np.testing.assert_array_equal(pixels(mask)[..., 3] > 0, image[0, 1, ::2, ::2] > 0)


def test_a_front_end_gives_a_spectrum_with_its_tone_in_place(tmp_path):
    net = Net(tmp_path)
    frames = net.op("STFT", net.input(1, 4096, 1), np.int64(128), np.hanning(256).astype(np.float32))
    net.out("ReduceSumSquare", frames, axes=[3], keepdims=0)
    net.load()
    sound = recordings.save_sound(tmp_path / "a.wav", recordings.tone(2000, 16000, 0.256), 16000)
    report = tried(net.path, sound)
    assert (report.kind, report.compiled) == ("spectrum", [])
    for drawing in (report.compiled_drawings[0], report.sample_drawings[1]):
        bands = pixels(drawing)[::-1]
        assert set(bands.argmax(axis=0) / (len(bands) - 1) * 8000) == {2000}


def test_an_autoencoder_has_no_classes_but_a_square_classifier_has(corpus, tmp_path):
    path = corpus / "models/tflite/anomaly_float.tflite"
    data = np.random.default_rng(0).normal(-20, 5, (1, 640)).astype(np.float32)
    report = tried(path, data)
    (made,) = litert(path, {"input_1": data}).values()
    assert (report.kind, report.compiled, report.reference) == ("reconstruction", [], [])
    assert report.compiled_drawings[0].caption.endswith(f"{np.square(made - data).mean():.4g}")
    assert report.agrees and not tried(path, data, lambda outputs: {report.output: 1.1 * made[None]}).agrees

    net, digit = Net(tmp_path), np.load(corpus / "data/mnist_500.npz")["x"][:1, None] / np.float32(255)
    net.out("AveragePool", net.input(value=digit), kernel_shape=[1, 2], pads=[0, 0, 0, 1])
    net.load()
    report = tried(net.path, digit)
    assert (report.kind, [each.kind for each in report.compiled_drawings]) == ("reconstruction", ["picture"])

    net = Net(tmp_path)
    net.out("Softmax", net.input(2, 4))
    net.load()
    assert tried(net.path, np.array([[0.0, 0, 3, 0], [9, 0, 0, 0]])).compiled[0].label == "2"


@pytest.mark.parametrize(
    ("width", "end", "stated", "kind"),
    [
        (128, "Identity", {}, "embedding"),
        (20, "LpNormalization", {}, "embedding"),
        (128, "Softmax", {}, "classes"),
        (128, "Identity", {"classes": [f"c{at}" for at in range(128)]}, "classes"),
        (1000, "Identity", {}, "classes"),
        (1, "Identity", {}, "values"),
        (1, "Identity", {"threshold": 0}, "classes"),
        (1, "Sigmoid", {}, "classes"),
    ],
)
def test_an_embedding_and_a_regression_have_no_classes(width, end, stated, kind, tmp_path):
    net, random = Net(tmp_path), np.random.default_rng(0)
    net.out(end, net.op("MatMul", net.input(1, 6), random.normal(size=(6, width)).astype(np.float32)))
    net.load()
    data = random.normal(size=(1, 6)).astype(np.float32)
    report = tried(net.path, data, **stated)
    assert (report.kind, report.agrees, bool(report.compiled)) == (kind, True, kind == "classes")
    if kind == "embedding":
        opposite = tried(net.path, data, lambda outputs: {name: -y for name, y in outputs.items()})
        assert not opposite.agrees and "is -1.0000" in opposite.comparison
