"""A project's saved machines, and the requests that name them."""

import json

import pytest

from tests.backend.calls import add_user, created, refused, upload


def save(api, name="Board", lanes=16, **more):
    description = {"base": "tta16", "lanes": lanes}
    return api.post("/machines", json={"target": "tta", "name": name, "description": description, **more})


def listed(api, **query):
    return sorted(
        (each["name"], each["version"]) for each in api.get("/machines", params=query).json()["items"]
    )


def start(api, model, hardware):
    return api.post(f"/models/{model}/builds", json={"target": "tta", "options": {"hardware": hardware}})


def test_a_used_name_takes_a_new_version_only_when_asked_and_no_number_is_used_twice(api):
    first = created(save(api))
    assert created(save(api)) == first
    assert "whose version 1 admin saved" in refused(save(api, "BOARD", 32), 409)
    second = created(save(api, "BOARD", 32, new_version=True))
    assert (second["name"], second["version"], second["description"]["lanes"]) == ("Board", 2, 32)
    assert api.get(f"/machines/{first['id']}").json() == first
    assert (listed(api), listed(api, latest=True)) == ([("Board", 1), ("Board", 2)], [("Board", 2)])

    assert api.delete(f"/machines/{second['id']}").status_code == 204
    refused(api.get(f"/machines/{second['id']}"), 404)
    assert listed(api, latest=True, name="board") == [("Board", 1)]
    third = created(save(api, lanes=64, new_version=True))
    api.delete(f"/machines/{third['id']}", params={"all_versions": True}).raise_for_status()
    assert listed(api) == []
    assert (third["version"], created(save(api))["version"]) == (3, 4)
    assert api.delete(f"/projects/{first['project_id']}").status_code == 204


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "TTA64"}, "name of a preset"),
        ({"name": "board@2"}, "cannot hold"),
        ({"name": "board.json"}, "cannot hold"),
        ({"lanes": 7}, "lanes must be even"),
        ({"description": {"connections": {"image": [0], "mac": [1]}}}, "wrongly connected"),
        ({"target": "gpu"}, "no target"),
    ],
)
def test_a_bad_machine_is_not_saved(api, change, cause):
    assert cause in refused(save(api, **change), 422)
    assert listed(api) == []


def test_a_colleague_names_it_in_every_request_that_takes_hardware(api):
    first, second = created(save(api)), created(save(api, lanes=32, new_version=True))
    colleague = add_user(api, "ada")
    api.put(f"/projects/{first['project_id']}/members/ada", json={"role": "editor"}).raise_for_status()
    model = upload(colleague, project_id=first["project_id"])

    for named, machine in (("board", second), ("Board@1", first), (first["description"], first)):
        build = created(start(colleague, model, named))
        assert (build["options"]["hardware"], build["machine_version"]) == (
            machine["description"],
            machine["version"],
        )
    varied = created(start(colleague, model, {"base": "Board", "clock_mhz": 50}))
    assert (varied["options"]["hardware"]["lanes"], varied["machine_version"]) == (32, None)
    assert "tta256, Board." in refused(start(colleague, model, "bored"), 422)
    assert "no version 3. Choose from: 1, 2" in refused(start(colleague, model, "Board@3"), 422)

    def post(kind, **body):
        return created(colleague.post(f"/models/{model}/{kind}", json=body))

    candidates = [{"target": "tta", "hardware": name} for name in ("Board@1", "Board")]
    rows = post("comparisons", candidates=candidates)["rows"]
    assert [(row["hardware"], row["machine_version"]) for row in rows] == [("Board", 1), ("Board", 2)]
    assert post("sweeps", options={"hardware": "Board"})["options"]["hardware"] == second["description"]
    for study in (
        post("supports", candidates=candidates),
        post("fits", candidates=candidates, limits={"ram": 1}),
    ):
        assert [each["hardware"]["lanes"] for each in study["request"]["candidates"]] == [16, 32]

    api.delete(f"/machines/{first['id']}", params={"all_versions": True}).raise_for_status()
    assert api.get(f"/builds/{build['id']}").json()["options"]["hardware"] == first["description"]


def test_a_file_is_read_as_the_command_line_reads_it(api):
    def read(filename, text):
        return api.post("/targets/tta/hardware/read", json={"filename": filename, "text": text})

    saved = created(save(api))["description"]
    assert read("board.JSON", "\ufeff" + json.dumps(saved)).json() == saved
    assert read("board.toml", 'name = "Board"\nbase = "tta16"').json() == saved
    for filename, text, cause in (
        ("a.json", "{", "a.json is not JSON"),
        ("a.json", '{"level": "avx2"}', "level"),
        ("a.adf", "<adf/>", "The ADF"),
        ("a.yaml", "", "must end in"),
    ):
        assert cause in refused(read(filename, text), 422)
