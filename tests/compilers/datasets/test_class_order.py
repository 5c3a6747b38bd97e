"""The order of class names that nobody has stated."""

import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

import edgesmith
from edgesmith.datasets import DataOptions, Samples
from edgesmith.datasets.class_order import likely_classes
from edgesmith.errors import DataError
from tests.support.recordings import axis_classifier, axis_log, fitted

IMU = ["idle", "walk", "run", "fall"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return axis_classifier(tmp_path_factory.mktemp("axes"))


def test_a_log_gives_the_float_models_accuracy_and_the_header_its_names(cases):
    model, log = cases / "sensors" / "imu.onnx", cases / "sensors" / "imu_log.csv"
    rows = np.genfromtxt(log, delimiter=",", skip_header=1, dtype=str).reshape(20, 64, 5)
    session = onnxruntime.InferenceSession(model)
    answers = [session.run(None, {"x": np.float32(each[:, 1:4]).T[None]})[0].argmax() for each in rows]
    wanted = np.mean(np.array(IMU)[answers] == rows[:, 0, 4])

    report = edgesmith.evaluate(edgesmith.compile(model), log, DataOptions(columns=["ax", "ay", "az"]))
    assert (report.samples, report.accuracy) == (20, wanted)
    assert "taken from the model's answers: idle, walk, run, fall" in report.notes[-1]
    quantised = edgesmith.compile(model, quantize="int8", calibration=log).report
    assert (quantised.quantisation.accuracy.float_accuracy, quantised.outputs[0].classes) == (wanted, IMU)


@pytest.mark.parametrize(("classes", "count"), [(2, 12), (2, 60), (4, 20), (10, 40)])
def test_a_model_that_guesses_is_not_flattered(classes, count):
    random, names = np.random.default_rng(0), tuple("abcdefghij"[:classes])
    samples = Samples("data", count, 1, None, np.arange(count) % classes, names)
    found = [likely_classes(samples, [random.integers(classes, size=count)]) for _ in range(300)]
    assert sum(map(bool, found)) <= 3
    assert not likely_classes(samples, [np.ones(count, int)])


def test_a_stated_order_holds_and_too_few_samples_stay_sorted(tmp_path, model):
    bundle, classes = edgesmith.compile(model), ["walk", "idle", "run"]
    data = axis_log(tmp_path / "log.csv", classes)
    assert edgesmith.evaluate(bundle, data, metric="f1").score.value == 1
    stated = edgesmith.evaluate(bundle, data, DataOptions(classes=sorted(classes)))
    assert stated.accuracy == 0 and stated.notes[-1].endswith("--classes walk,idle,run")
    few = edgesmith.evaluate(bundle, axis_log(data, classes, rows=8))
    assert few.accuracy == 0 and "so they are sorted: idle, run, walk" in few.notes[-1]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("names", "{0: 'walk', 1: 'idle', 2: 'run'}"),
        ("id2label", '{"2": "run", "0": "walk", "1": "idle"}'),
        ("labels", "walk, idle, run"),
        ("class_names", '["walk", "idle", "run"]'),
    ],
)
def test_onnx_metadata_orders_the_classes(tmp_path, model, key, text):
    proto = onnx.load(model.path)
    onnx.helper.set_model_props(proto, {key: text})
    onnx.save(proto, tmp_path / "named.onnx")
    named = edgesmith.load(tmp_path / "named.onnx")
    assert fitted(named, axis_log(tmp_path / "log.csv", ["run", "walk"], rows=8)).labels.tolist() == [2, 0]
    with pytest.raises(DataError, match=r'"wlak" is not among the stated classes\. Correct it to "walk"'):
        fitted(named, axis_log(tmp_path / "log.csv", ["run", "idle", "wlak"])).required_labels()


def test_a_tflite_file_carries_its_labels_as_a_zip(corpus, tmp_path):
    path, names = tmp_path / "kws.tflite", [f"word {at}" for at in range(12)]
    path.write_bytes((corpus / "models" / "tflite" / "kws_int8.tflite").read_bytes())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "\r\n".join(names))
    assert list(edgesmith.load(path).graph.outputs[0].classes) == names
