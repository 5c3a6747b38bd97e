import errno
import hashlib
import json

import pytest
from fastapi.testclient import TestClient

from edgesmith_backend.jobs import Outcome
from edgesmith_backend.tables import Status
from tests.backend.calls import build, created, ids, refused, run, upload


def test_an_upload_is_stored_once_under_its_hash(api, services):
    first, second = (api.get(f"/models/{upload(api)}").json() for _ in range(2))
    digest = hashlib.sha256(b"bytes").hexdigest()
    assert first["id"] != second["id"]
    assert (first["name"], first["size_bytes"], first["sha256"]) == ("net.onnx", 5, digest)
    assert (first["status"], first["error"], first["report"]) == ("queued", None, None)
    stored = [path for path in (services.settings.data / "blobs").rglob("*") if path.is_file()]
    assert [(path.name, path.read_bytes()) for path in stored] == [(digest, b"bytes")]


def test_lists_are_paged_newest_first_and_carry_no_reports(api):
    models = [upload(api) for _ in range(5)]
    page = api.get("/models?limit=2&offset=1").json()
    assert [item["id"] for item in page["items"]] == [models[3], models[2]]
    assert (page["total"], page["limit"], page["offset"]) == (5, 2, 1)
    assert "report" not in page["items"][0]
    assert "limit" in refused(api.get("/models?limit=0"), 422)


def test_lists_filter_and_deletes_cascade(api):
    kept, gone = upload(api), upload(api)
    kept_build, gone_build, spare_build = build(api, kept), build(api, gone), build(api, kept)
    kept_run, gone_run = run(api, kept_build), run(api, gone_build)
    run(api, spare_build)
    assert ids(api, f"/builds?model_id={gone}") == [gone_build]
    assert ids(api, f"/runs?model_id={gone}") == ids(api, f"/runs?build_id={gone_build}") == [gone_run]
    assert api.get(f"/runs?model_id={kept}").json()["total"] == 2

    assert api.delete(f"/models/{gone}").status_code == 204
    assert api.delete(f"/builds/{spare_build}").status_code == 204
    assert (ids(api, "/models"), ids(api, "/builds"), ids(api, "/runs")) == ([kept], [kept_build], [kept_run])
    assert gone_run in refused(api.get(f"/runs/{gone_run}"), 404)


def quantising(api, calibration, validation=None, **options):
    body = {"target": "cpu", "options": {"quantize": "int8", **options}}
    body |= {"calibration_id": calibration, "validation_id": validation}
    return api.post(f"/models/{upload(api)}/builds", json=body)


def test_a_data_set_is_kept_until_the_jobs_that_need_it_have_ended(api):
    dataset = upload(api, "datasets")
    built = created(quantising(api, dataset, dataset))
    user = run(api, built["id"], json={"dataset_id": dataset})
    assert built["stage"] == "Waiting for the data set"
    assert api.get(f"/runs/{user}").json()["stage"] == "Waiting for the build and the data set"
    for job in (user, built["id"]):
        assert "still need" in refused(api.delete(f"/datasets/{dataset}"), 409)
        api.post(f"/jobs/{job}/cancel")
    assert api.delete(f"/datasets/{dataset}").status_code == 204
    kept = api.get(f"/runs/{user}").json()
    assert (kept["dataset_id"], kept["dataset_name"]) == (None, "net.onnx")
    assert api.get(f"/builds/{built['id']}").json()["calibration_id"] is None


def test_builds_and_runs_inherit_a_data_sets_options_and_may_override_them(api):
    dataset = upload(api, "datasets", options='{"mean": 128, "scale": [1, 2, 3], "resize": "crop"}')
    changes = {"mean": None, "scale": 0.5}
    built = created(quantising(api, dataset, data_options=changes))
    ran = run(api, built["id"], json={"dataset_id": dataset, "data_options": changes})
    assert built["options"]["data_options"] == {"scale": [0.5], "resize": "crop"}
    assert api.get(f"/runs/{ran}").json()["data_options"] == {"scale": [0.5], "resize": "crop"}


def test_calibration_and_validation_data_must_be_read_alike(api):
    stated = ["{}", '{"scale": 2}', '{"scale": 2, "resize": "crop"}']
    plain, scaled, cropped = (upload(api, "datasets", options=options) for options in stated)
    assert "options.data_options.scale" in refused(quantising(api, plain, scaled), 422)
    created(quantising(api, plain, scaled, data_options={"scale": 2}))
    merged = created(quantising(api, scaled, cropped))["options"]["data_options"]
    assert merged == {"scale": [2], "resize": "crop"}


def test_bad_data_requests_name_the_field(api):
    assert "calibration_id: There is no data set" in refused(quantising(api, "/data/samples.npz"), 404)
    assert "validation_id" in refused(quantising(api, upload(api, "datasets"), upload(api)), 404)
    runs = f"/builds/{build(api, upload(api))}/runs"
    assert "dataset_id is missing" in refused(api.post(runs, json={"data_options": {"mean": 1}}), 422)
    unscaled = api.post("/datasets", files={"file": b"x"}, data={"options": '{"scale": 0}'})
    assert "scale" in refused(unscaled, 422)


def test_a_conversion_inherits_the_models_options_and_is_deleted_with_it(api):
    model = upload(api, options='{"dims": {"n": 2}}')
    path = f"/models/{model}/conversions"
    assert "'onnx', 'nnef' or 'nnl'" in refused(api.post(path, json={"format": "tflite"}), 422)
    conversion = created(api.post(path, json={"format": "nnef", "options": {"outputs": ["a"]}}))
    assert conversion["options"] == {"dims": {"n": 2}, "outputs": ["a"]}
    assert ids(api, f"/conversions?model_id={model}") == [conversion["id"]]
    assert "still queued" in refused(api.get(f"/conversions/{conversion['id']}/file"), 409)
    assert api.delete(f"/models/{model}").status_code == 204
    assert ids(api, "/conversions") == []


def test_a_build_inherits_the_models_dimensions(api):
    model = upload(api, options=json.dumps({"dims": {"height": 8, "width": 8}}))
    options = api.get(f"/builds/{build(api, model, dims={'width': 4}, optimize=False)}").json()["options"]
    assert options == {"dims": {"height": 8, "width": 4}, "optimize": False}


def test_a_model_is_inspected_again_only_after_the_last_time_has_ended(api):
    model = upload(api, options='{"dims": {"n": 2}}')
    refused(api.post(f"/models/{model}/inspect"), 409)
    assert api.post(f"/jobs/{model}/cancel").json()["status"] == "cancelled"
    again = api.post(f"/models/{model}/inspect").json()
    assert (again["status"], again["cancel_requested"]) == ("queued", False)
    assert again["options"] == {"dims": {"n": 2}}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "target: Field required"),
        ({"target": "cpu", "options": {"quantize": "int8"}}, "calibration_id is missing"),
        ({"target": "cpu", "calibration_id": "0"}, "options.quantize is missing"),
        ({"target": "cpu", "options": {"ram": "lots"}}, 'options.ram: "lots" is not a size'),
        ({"target": "gpu"}, "cpu"),
        ({"target": "cpu", "options": {"speed": 11}}, "options.speed"),
        ({"target": "cpu", "options": {"dims": {"n": 0}}}, "options.dims.n"),
        ({"target": "cpu", "options": {"name": "a b"}}, "options.name"),
        ({"target": "cpu", "options": {"hardware": "boards/mine.toml"}}, "portable"),
        ({"target": "cpu", "options": {"hardware": {"no_such_field": 1}}}, "no_such_field"),
    ],
)
def test_a_bad_build_is_refused_with_its_cause(api, body, words):
    assert words in refused(api.post(f"/models/{upload(api)}/builds", json=body), 422)
    assert ids(api, "/builds") == []


def test_other_bad_requests_have_the_same_shape(api):
    model = upload(api)
    builds, runs = f"/models/{model}/builds", f"/builds/{build(api, model)}/runs"
    as_json = {"Content-Type": "application/json"}
    assert "not JSON" in refused(api.post(builds, content="{", headers=as_json), 422)
    assert "Content-Type" in refused(api.post(builds, data={"target": "cpu"}), 422)
    refused(api.post(builds, content=r'{"target": "\ud800"}', headers=as_json), 422)
    assert "file" in refused(api.post("/models"), 422)
    assert "dims.n" in refused(
        api.post("/models", files={"file": b"x"}, data={"options": '{"dims": {"n": -1}}'}), 422
    )
    assert "repeat" in refused(api.post(runs, json={"repeat": 0}), 422)
    assert "no data set" in refused(api.post(runs, json={"dataset_id": model}), 404)
    assert "no build" in refused(api.get(f"/builds/{model}"), 404)
    refused(api.get("/nothing"), 404)
    refused(api.put("/models"), 405)


def test_an_unknown_example_is_refused(api):
    assert "no example" in refused(api.post("/examples/none"), 404)


def test_a_download_says_why_there_is_nothing_yet(api, services):
    build_id = build(api, upload(api))
    assert "still queued" in refused(api.get(f"/builds/{build_id}/bundle"), 409)
    services.jobs.finish(services.jobs.claim(build_id), Outcome(Status.failed, "No luck."))
    assert "failed: No luck." in refused(api.get(f"/builds/{build_id}/bundle"), 409)


def test_a_full_disk_is_named_and_leaves_nothing_behind(app, api, services, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    lenient = TestClient(app, str(api.base_url), headers=api.headers, raise_server_exceptions=False)
    assert "disk is full" in refused(lenient.post("/models", files={"file": b"x"}), 507)
    assert ids(api, "/models") == []
    assert not list(services.settings.scratch.iterdir())


def test_the_page_answers_for_its_own_routes_but_not_for_missing_assets(app, tmp_path):
    browser = TestClient(app)
    assert "make ui" in refused(browser.get("/"), 404)
    (tmp_path / "static/assets").mkdir(parents=True)
    (tmp_path / "static/index.html").write_text("the page")
    (tmp_path / "static/assets/app-1.js").write_text("the script")
    for path in ("/", "/models/123", "/docs"):
        assert browser.get(path).text == "the page"
        assert browser.get(path).headers["Cache-Control"] == "no-cache"
    assert browser.get("/assets/app-1.js").text == "the script"
    refused(browser.get("/assets/app-0.js"), 404)
