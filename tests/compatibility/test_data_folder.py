"""The release's data folder and backup under today's server, and its REST API."""

import io
import json
import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.compatibility.release import CHANGELOG, PASSWORD, RECIPES, answer, assert_kept
from tests.support.server import running_server

# Fields that have changed on purpose: words of the changelog's entry, the targets, and the fields.
CHANGES = [
    ("RAM includes the core's memories", {"tta"}, {"ram_bytes"}),
    ("includes the device's C files", {"tta", "nnapi"}, {"flash_bytes"}),
    ("rows for launches and transfers", {"tta", "nnapi"}, {"steps", "limit", "method"}),
    ("live_bytes", {None}, {"live_bytes"}),
]


@pytest.fixture(scope="module")
def stored(release):
    return json.loads((release / "server.json").read_text())


@pytest.fixture(scope="module")
def opened(release, stored, tmp_path_factory):
    """A server on a copy of the data folder, and its answers before any test changes something."""
    folder = tmp_path_factory.mktemp("server")
    shutil.copytree(release / "data", folder / "data")
    with running_server(folder) as server:
        yield server, answers(server, stored)


@pytest.fixture
def server(opened):
    return opened[0]


def answers(server, stored):
    """Asked with a token that the release made."""
    headers = {"Authorization": f"Bearer {stored['ids']['token']}"}
    with httpx.Client(base_url=server.client.base_url, headers=headers, trust_env=False) as client:
        client.post("/session", json={"name": "ada", "password": PASSWORD}).raise_for_status()
        client.cookies.clear()
        return {path: answer(client, path) for path in stored["answers"]}


def unchanged(stored):
    """The release's answers, without the fields that the changelog says have changed."""
    targets = {build["id"]: build["target"] for build in stored["answers"]["/builds"]["items"]}

    def pruned(value, target=None):
        if isinstance(value, list):
            return [pruned(each, target) for each in value]
        # A bundle's report, known by its version, is stored as it is.
        if not isinstance(value, dict) or "format_version" in value:
            return value
        target = value.get("target") or targets.get(value.get("build_id"), target)
        changed = {
            key for words, where, keys in CHANGES if words in CHANGELOG and target in where for key in keys
        }
        return {key: pruned(each, target) for key, each in value.items() if key not in changed}

    return pruned(stored["answers"])


def test_the_data_folder_opens_whole(opened, stored):
    assert_kept(unchanged(stored), opened[1])


def test_old_models_get_the_graphs_of_their_files(server, stored):
    path = f"/models/{stored['ids']['shapes']}/graphs"
    file = server.client.get(path, params={"part": "file"}).json()["file"]
    assert file["graphs"][0]["nodes"] and answer(server.client, path)["file"] == file


def test_the_backup_restores_whole(cli, stored, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESMITH_DATA", str(tmp_path / "data"))
    cli("restore", "backup.zip")
    with running_server(tmp_path, options=["--only", "api"]) as server:
        assert_kept(unchanged(stored), answers(server, stored))


def test_old_builds_run_with_the_same_results(server, stored):
    runs = stored["answers"]["/runs"]["items"]
    again = [
        server.post(f"/builds/{run['build_id']}/runs", json={"dataset_id": run["dataset_id"]}) for run in runs
    ]
    for old, new in zip(runs, again, strict=True):
        report = server.succeeded("runs", new["id"])["report"]
        assert report["accuracy"] == stored["answers"][f"/runs/{old['id']}"]["report"]["accuracy"]
        before, now = (
            np.load(io.BytesIO(server.client.get(f"/runs/{run['id']}/outputs").content)) for run in (old, new)
        )
        is_float = old["build_id"] == stored["ids"]["opencl"]
        np.testing.assert_allclose(
            now["probabilities"], before["probabilities"], rtol=0, atol=1e-3 * is_float
        )


def test_old_builds_and_comparisons_are_exported(server, stored):
    ids, listed = stored["ids"], stored["answers"]
    builds = {
        f"/builds/{b['id']}": b["target"] for b in listed["/builds"]["items"] if b["status"] == "succeeded"
    }
    others = [
        f"/comparisons/{listed['/comparisons']['items'][0]['id']}",
        f"/builds/{ids['loadable']}/difference/{ids['opencl']}",
    ]
    for path in [*builds, *others]:
        for kind in ("csv", "json", "html"):
            assert server.client.get(f"{path}/export", params={"format": kind}).raise_for_status().content
    for path, target in builds.items():
        assert f"--target {target}" in server.client.get(f"{path}/commands").text
    assert "--loadable" in server.client.get(f"/builds/{ids['loadable']}/commands").text
    commands = server.client.get(f"/builds/{ids['opencl']}/commands").text
    assert all(flag in commands for flag in re.findall(r"--\S+", RECIPES["opencl"].flags))


def test_cancelled_jobs_are_retried_with_their_stored_options(server, stored):
    cancelled = stored["ids"]["cancelled"]
    for kind, job in cancelled.items():
        assert stored["answers"][f"/{kind}/{job}"]["status"] == "cancelled"
        server.post(f"/jobs/{job}/retry")
    reports = {kind: server.succeeded(kind, job)["report"] for kind, job in cancelled.items()}
    assert_kept(RECIPES["opencl"].keywords, reports["builds"]["options"])
    assert [point["changes"] for point in reports["sweeps"]["points"]] == [{"lanes": 16}]


@pytest.mark.parametrize("name", RECIPES)
def test_a_build_request_takes_each_targets_options(name, server, stored):
    """A report's options have every field, those of other targets too."""
    recipe = RECIPES[name]
    options = json.loads(Path(f"bundles/{name}/report.json").read_text())["options"]
    data = stored["answers"]["/datasets"]["items"][0]["id"] if recipe.calibration else None
    body = {"target": recipe.target, "options": options, "calibration_id": data}
    build = server.post(f"/models/{stored['ids']['shapes']}/builds", json=body)
    server.post(f"/jobs/{build['id']}/cancel")
    assert_kept({key: options[key] for key in recipe.keywords}, build["options"])


def fields(schema, document, path, within=()):
    """Yields the path of each field, with its types and its enumerated values."""
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in within:
        yield from fields(document["components"]["schemas"][name], document, path, (*within, name))
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} = {value}"
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from fields(choice, document, path, within)
    if isinstance(inner := schema.get("items", schema.get("additionalProperties")), dict):
        yield from fields(inner, document, f"{path}[]", within)
    for name, field in schema.get("properties", {}).items():
        yield from fields(field, document, f"{path}.{name}", within)


def surface(document):
    """Each route's parameters, request fields, statuses and response fields."""
    for route, operations in document["paths"].items():
        for method, operation in operations.items():
            call = f"{method} {re.sub('{.*?}', '{}', route)}"
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield from fields(each["schema"], document, f"{call} {each['in']} {each['name']}")
            for part, body in {"request": operation.get("requestBody", {}), **operation["responses"]}.items():
                if part == "request" or part.startswith("2"):
                    yield f"{call} {part}"
                    for media, content in body.get("content", {}).items():
                        yield from fields(content.get("schema", {}), document, f"{call} {part} {media} ")


def test_every_route_keeps_its_fields(server, release):
    promised = set(surface(json.loads((release / "openapi.json").read_text())))
    assert "post /api/v1/models/{}/builds request application/json .options.loadable: boolean" in promised
    assert sorted(promised - set(surface(answer(server.client, "/openapi.json")))) == []
