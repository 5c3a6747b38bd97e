"""Data sets of every kind serve runs, accuracy and quantisation."""

import json
import zipfile

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import DataError
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.tasks.run import run_bundle
from tests.workers import pictures
from tests.workers.calls import arrays, error_of
from tests.workers.pictures import ACCURACY, CLASSES, COLOURS, COUNT, LABELS, VALUES


def test_stored_data_sets_calibrate_validate_and_score_a_build(server, tmp_path):
    def upload(path, **options):
        return server.upload(path, "datasets", options=json.dumps({"scale": 1 / 255, **options}))["id"]

    def run_on(dataset, **fields):
        return server.post(f"/builds/{build}/runs", json={"dataset_id": dataset, **fields})

    np.save(tmp_path / "pixels.npy", pictures.PIXELS[:12].transpose(0, 3, 1, 2))
    pixels = upload(tmp_path / "pixels.npy")
    images = upload(pictures.save_images(tmp_path / "photos.zip"), resize="stretch", classes=CLASSES)
    table = upload(pictures.save_table(tmp_path / "rows.csv"), layout="nhwc")
    model = server.upload(pictures.save_classifier(tmp_path / "colours.onnx"))
    request = {
        "target": "cpu",
        "options": {"quantize": "int8"},
        "calibration_id": pixels,
        "validation_id": images,
    }
    build = server.post(f"/models/{model['id']}/builds", json=request)["id"]
    on_images, on_table, unsized = (
        run_on(images),
        run_on(table),
        run_on(images, data_options={"resize": None}),
    )

    quantisation = server.succeeded("builds", build)["report"]["quantisation"]
    assert (quantisation["calibration_samples"], quantisation["float_macs"]) == (12, 0)
    compared = quantisation["accuracy"]
    assert (compared["samples"], compared["float_accuracy"], compared["int8_accuracy"]) == (
        COUNT,
        ACCURACY,
        ACCURACY,
    )
    for run in (on_images, on_table):
        ended = server.succeeded("runs", run["id"])
        assert (ended["summary"]["accuracy"], ended["report"]["labelled"]) == (ACCURACY, COUNT)
    confusion = server.get("runs", on_images["id"])["report"]["confusion"]
    assert confusion["classes"] == CLASSES
    cells = {(cell["actual"], cell["predicted"]): cell["count"] for cell in confusion["cells"]}
    assert cells == {(0, 0): 6, (1, 1): 6, (2, 2): 6, (1, 0): 2, (2, 1): 2, (0, 2): 2}
    np.testing.assert_array_equal(arrays(server, on_table, "inputs")["image"][:, 0], VALUES)
    np.testing.assert_array_equal(arrays(server, on_table, "outputs")["scores"].argmax(-1).ravel(), COLOURS)
    assert "is 16 x 16 pixels" in error_of(server, "runs", unsized)

    with zipfile.ZipFile(tmp_path / "photos.zip") as photos:
        green = {"file": ("dropped", photos.read("green/1.png"))}
    trial = server.succeeded("trials", server.post(f"/builds/{build}/trials", files=green)["id"])["report"]
    assert trial["compiled"][0]["label"] == trial["reference"][0]["label"] == "green" and trial["agrees"]
    assert trial["reference"][0]["score"] == pytest.approx(VALUES[1, 1].mean(), abs=0.02)
    assert 0 < trial["largest_difference"] < 0.02 and "float" in trial["reference_name"]

    described = {"kind": "images", "samples": COUNT, "labelled": True, "arrays": [], "classes": CLASSES}
    assert server.get("datasets", images)["report"] == described
    assert server.get("datasets", table)["summary"] == {"kind": "table", "samples": COUNT, "labelled": True}
    assert server.get("datasets", pixels)["summary"] == {"kind": "arrays", "samples": None, "labelled": False}
    assert server.client.delete(f"/datasets/{images}").status_code == 204
    assert server.get("runs", on_images["id"])["report"]["accuracy"] == ACCURACY
    server.post(f"/jobs/{unsized['id']}/retry")
    assert "was deleted" in error_of(server, "runs", unsized)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return edgesmith.compile(pictures.save_classifier(tmp_path_factory.mktemp("model") / "colours.onnx"))


@pytest.fixture
def report_on(bundle, tmp_path):
    """What a job's child does, in this process."""

    def report_on(**named):
        folder, bundle_file = JobFolder(tmp_path), tmp_path / "bundle.zip"
        bundle_file.write_bytes(bundle.to_zip())
        np.savez(tmp_path / "data.npz", **named)
        files = tmp_path / "inputs.npz", tmp_path / "outputs.npz"
        return run_bundle(folder, bundle_file, tmp_path / "data.npz", {}, 1, *files).report

    return report_on


def test_a_runs_accuracy_is_that_of_evaluate(report_on, bundle):
    report, expected = report_on(x=VALUES, y=LABELS), edgesmith.evaluate(bundle, {"x": VALUES, "y": LABELS})
    assert (report["accuracy"], report["correct"], report["labelled"]) == (
        ACCURACY,
        expected.correct,
        expected.samples,
    )


@pytest.mark.parametrize(
    ("labels", "words"), [(LABELS + 5, "has the label 7"), (LABELS[:5], "its labels are [5]")]
)
def test_labels_that_do_not_suit_the_model_give_outputs_and_a_note(report_on, labels, words):
    report = report_on(x=VALUES[:, None], y=labels)
    assert (report["samples"], report["accuracy"]) == (COUNT, None)
    assert words in report["notes"][0]


def test_plain_arrays_are_not_reshaped(report_on):
    with pytest.raises(DataError, match="image"):
        report_on(x=VALUES[:, None, None, None])
