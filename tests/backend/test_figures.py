"""Which runs supply a build's figures, and which builds a model's. The test acts as the worker."""

import csv
import io

import pytest

import edgesmith
from edgesmith.report.models import RunReport
from edgesmith_backend.jobs import Outcome
from edgesmith_backend.tables import Status
from tests.backend.calls import build, created, refused, run, upload
from tests.support.layers import Layers

SIZES = {"macs": 1, "arena_bytes": 64, "ram_bytes": 64, "weights_bytes": 1, "code_bytes": 1}


@pytest.fixture(scope="module")
def report():
    b = Layers(0, "float32")
    return edgesmith.compile(b.model(b.unary("tanh", b.feed(1, 8))), optimize=False).report


@pytest.fixture
def end(services):
    def end(job, status=Status.succeeded, **outcome):
        services.jobs.finish(services.jobs.claim(job), Outcome(status, **outcome))
        return job

    return end


@pytest.fixture
def ran(end, report):
    def ran(job, latency_ms, basis, accuracy=None):
        figures = {"latency_ms": latency_ms, "basis": basis, "counters": {}}
        steps = [{"name": "s", "op": "Tanh", "latency_ms": latency_ms, "counters": {}}]
        timing = RunReport(target="cpu", device="d", method="", samples=1, repeat=1, steps=steps, **figures)
        return end(job, report=timing.model_dump(mode="json"), summary=figures | {"accuracy": accuracy})

    return ran


def compare(api, model):
    return created(api.post(f"/models/{model}/comparisons", json={"candidates": [{"target": "cpu"}]}))


def labelled(api, end, name):
    return {"dataset_id": end(created(api.post("/datasets", files={"file": (name, name.encode())}))["id"])}


def test_every_page_and_export_has_the_best_time_and_the_picked_accuracy(api, end, ran, report):
    model = end(upload(api))
    comparison = compare(api, model)
    (row,) = comparison["rows"]
    built = end(row["build_id"], report=report.model_dump(mode="json"), summary=SIZES)

    def get(path, **query):
        return api.get(path, params=query).raise_for_status()

    def first_row(path):
        return next(csv.DictReader(io.StringIO(get(f"{path}/export", format="csv").text.lstrip("\ufeff"))))

    def shown():
        """The time and the accuracy, on which all must agree."""
        figures = get(f"/builds/{built}/figures").json()
        assert get(f"/comparisons/{comparison['id']}").json()["rows"] == [figures]
        assert get(f"/models/{model}/history").json()[0]["figures"] == [figures]
        assert get(f"/builds/{built}/export", format="json").json()["figures"] == figures
        totals = {t["name"]: t["after"] for t in get(f"/builds/{built}/difference/{built}").json()["totals"]}
        compared = first_row(f"/comparisons/{comparison['id']}")
        times = totals["Latency"], compared["Latency (ms)"], first_row(f"/builds/{built}")["Latency (ms)"]
        assert set(map(float, times)) == {figures["latency_ms"]}
        assert totals["Accuracy"] == float(compared["Accuracy"]) == figures["accuracy"]
        return figures["latency_ms"], figures["accuracy"]

    log = ran(
        created(api.post(f"/builds/{built}/runs/import", files={"file": b"log"}))["id"], 11.2, "measured"
    )
    assert not get(f"/comparisons/{comparison['id']}").json()["finished"]
    ran(row["run_id"], 838, "estimated")
    first = ran(run(api, built, json=labelled(api, end, "test.npz")), 838, "estimated", 0.9)
    assert shown() == (11.2, 0.9)
    second = ran(run(api, built, json=labelled(api, end, "few.npz")), 0.3, "measured", 0.5)
    end(run(api, built), Status.failed, error="No room.")
    assert shown() == (11.2, 0.5)

    for picked in (second, first):
        assert api.patch(f"/runs/{picked}", json={"picked": True}).json()["picked"]
    assert shown() == (11.2, 0.9)
    assert "no accuracy" in refused(api.patch(f"/runs/{log}", json={"picked": True}), 409)
    api.delete(f"/runs/{log}").raise_for_status()
    assert shown() == (0.3, 0.9)
    api.patch(f"/runs/{first}", json={"picked": False}).raise_for_status()
    assert shown() == (0.3, 0.5)


def test_accuracies_on_different_data_have_no_difference(api, end, ran, report):
    model, builds = end(upload(api)), []
    for name, accuracy in (("a.npz", 0.5), ("a.npz", 0.75), ("b.npz", 1)):
        builds.append(end(build(api, model), report=report.model_dump(mode="json"), summary=SIZES))
        ran(run(api, builds[-1], json=labelled(api, end, name)), 1, "measured", accuracy)
    changes = [api.get(f"/builds/{builds[0]}/difference/{other}").json()["totals"] for other in builds[1:]]
    same, other = (next(total for total in totals if total["name"] == "Accuracy") for totals in changes)
    assert (same["change"], other["change"]) == (0.25, None) and "a.npz and b.npz" in other["note"]


def test_what_was_made_with_other_shapes_is_told_apart(api, end):
    model = end(upload(api))
    old = compare(api, model)
    end(old["rows"][0]["build_id"], summary=SIZES)
    created(api.post(f"/models/{model}/supports"))
    created(api.post(f"/models/{model}/sweeps", json={}))

    def import_with(options):
        api.post(f"/models/{model}/inspect", json=options).raise_for_status()
        end(model)
        kinds = ("comparisons", "supports", "sweeps")
        (current,) = {api.get(f"/{kind}?model_id={model}").json()["items"][0]["current"] for kind in kinds}
        return current, [
            row["import_options"] for row in api.get(f"/models/{model}/history").json()[0]["figures"]
        ]

    assert import_with({"dims": {"batch": 4}}) == (False, [])
    assert import_with({}) == (True, [{}])
    # A pipeline may pin each build by itself.
    end(build(api, model, dims={"batch": 2}), summary=SIZES)
    rows = api.get(f"/models/{model}/history").json()[0]["figures"]
    assert [(row["import_options"], row["current"]) for row in rows] == [
        ({"dims": {"batch": 2}}, False),
        ({}, True),
    ]


def test_one_files_csv_dialect_is_not_taken_for_anothers(api):
    model, stated = upload(api), upload(api, "datasets", options='{"header": "yes", "scale": 2}')
    request = {"target": "cpu", "options": {"quantize": "int8"}, "calibration_id": stated}
    both = request | {"validation_id": upload(api, "datasets", options='{"scale": 2}')}
    assert "header is yes" in refused(api.post(f"/models/{model}/builds", json=both), 422)
    built = created(api.post(f"/models/{model}/builds", json=request))["id"]
    assert created(api.post(f"/builds/{built}/trials", files={"file": b"1,2"}))["options"] == {"scale": [2]}


def test_a_build_can_ask_for_float64_of_a_model_that_is_imported_as_float32(api):
    model = upload(api, options='{"float32": true}')
    builds = build(api, model), build(api, model, float32=False)
    assert [api.get(f"/builds/{each}").json()["options"] for each in builds] == [{"float32": True}, {}]
