"""Makes `release.tar.xz`: what a user of the release at commit 92b8364 has stored, and what it answered.

    git worktree add ../release 92b8364
    PYTHONPATH=$(printf '%s:' "$PWD"/../release/{compilers,backend,cli,workers,migrations}) \\
        python -m tests.compatibility.make_release

Only the release can make it. Run this to add a case, never to make a failing test pass.
"""

import contextlib
import io
import json
import runpy
import shutil
import socket
import sqlite3
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import typer

import edgesmith
from edgesmith_cli.main import app
from tests.compatibility.release import ARCHIVE, HERE, PASSWORD, RECIPES, answer, self_test_log
from tests.support.server import running_server

SOURCE = Path(edgesmith.__file__).parents[2]
KINDS = ("models", "datasets", "conversions", "builds", "runs", "trials", "supports", "sweeps")
DETAILS = {
    "models": ["file", "graphs", "history"],
    "conversions": ["file"],
    "builds": ["bundle", "files", "source-map", "figures"],
    "runs": ["inputs", "outputs"],
}


def command(*arguments, status=None):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ended = app([*arguments, "--json"], standalone_mode=False)
    assert ended == status, printed.getvalue()
    return json.loads(printed.getvalue())


def save(name, value):
    Path(name).write_text(json.dumps(value, indent=1))


def flags(group, words=()):
    """Each command's flags."""
    options = [each for each in group.params if each.param_type_name == "option" and not each.hidden]
    found = {" ".join(words): [flag for each in options for flag in (*each.opts, *each.secondary_opts)]}
    for name, child in getattr(group, "commands", {}).items():
        found |= flags(child, (*words, name))
    return found


def make_inputs():
    shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True)
    shutil.copy(SOURCE / "compilers/edgesmith/examples/shapes_int8.onnx", ".")
    pictures, labels = runpy.run_path(SOURCE / "examples/make_models.py")["draw_shapes"](8, seed=5)
    np.savez("pictures.npz", x=pictures, y=labels)
    np.savez("signal.npz", x=np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32), y=[0, 1, 2, 3])
    Path("saved").mkdir()
    command("convert", "tiny.nnl", "--dim", "size=24", "-o", "saved/tiny.nnl")
    command("convert", "shapes_int8.onnx", "-o", "saved/shapes_int8.nnl")


def make_bundles():
    printed = {}
    for name, recipe in RECIPES.items():
        folder = f"bundles/{name}"
        command(*recipe.command(folder))
        run = ["run", folder, "--input", recipe.data, "--output", f"{folder}.npz", "--consecutive"]
        printed[name] = {
            "run": command(*run, "--repeat", "1"),
            "evaluate": command("evaluate", folder, "--data", recipe.data),
        }
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree("bundles/state", copy, dirs_exist_ok=True)
        Path("board.log").write_text(self_test_log(copy))
    printed["import-log"] = command("import-log", "bundles/state", "board.log")
    printed["inspect"] = command("inspect", "shapes_int8.onnx")
    printed["explore"] = command("explore", "shapes_int8.onnx", "--vary", "lanes=16", "--hardware", "tta16")
    check = ["check", "shapes_int8.onnx", "--budget", "budget.toml"]
    command(*check, "--save-baseline", "baseline.json", status=1)  # there is none to compare with yet
    printed["check"] = command(*check, "--baseline", "baseline.json")
    printed["doctor"] = {target.name: list(target.presets) for target in edgesmith.doctor()}
    printed["flags"] = flags(typer.main.get_command(app))
    save("printed.json", printed)


def fill(server):
    """Makes one of everything, and returns the ids that the tests need."""
    post = server.post
    post("/users", json={"name": "ada", "password": PASSWORD})
    project = post("/projects", json={"name": "Kiosk", "description": "Shapes, für alle"})["id"]
    server.client.put(f"/projects/{project}/members/ada", json={"role": "viewer"}).raise_for_status()
    data = server.upload("pictures.npz", "datasets", project_id=project)["id"]
    shapes = server.upload("shapes_int8.onnx", project_id=project)["id"]
    first = server.upload("tiny.nnl", project_id=project)["id"]
    tiny = server.upload("tiny.nnl", version_of=first, options='{"dims": {"size": 24}}')["id"]
    post(f"/models/{tiny}/conversions", json={"format": "nnl"})

    def build(model, target, options, **fields):
        body = {"target": target, "options": options | {"name": "net"}, **fields}
        return post(f"/models/{model}/builds", json=body)["id"]

    builds = {
        "loadable": build(tiny, "dsp", RECIPES["loadable"].keywords, calibration_id=data, label="v1"),
        "opencl": build(tiny, "opencl", RECIPES["opencl"].keywords),
    }
    for each in builds.values():
        post(f"/builds/{each}/runs", json={"dataset_id": data})
    build(shapes, "cpu", {"ram": 64})  # fails
    candidates = [
        {"target": "cpu", "hardware": "cortex-m4"},
        {"target": "dsp"},
        {"target": "tta", "hardware": "tta16"},
        {"target": "nnapi"},
    ]
    body = {"candidates": candidates, "dataset_id": data, "options": {"partitioner": "greedy"}}
    post(f"/models/{shapes}/comparisons", json=body)
    server.upload("pictures.npz", f"builds/{builds['loadable']}/trials")
    post(f"/models/{shapes}/supports")
    post(f"/models/{shapes}/sweeps", json={"vary": {"lanes": [16, 64], "weight_bytes": ["32K"]}})

    # The only worker is busy with the jobs above, so these never start.
    cancelled = {
        "builds": build(tiny, "opencl", RECIPES["opencl"].keywords, fresh=True),
        "sweeps": post(f"/models/{shapes}/sweeps", json={"vary": {"lanes": [16]}})["id"],
        "supports": post(f"/models/{shapes}/supports", json={"candidates": candidates[:2]})["id"],
    }
    for each in cancelled.values():
        post(f"/jobs/{each}/cancel")
    for job in answer(server.client, "/jobs")["items"]:
        print(job["kind"], server.wait("jobs", job["id"])["status"])
    token = post("/tokens", json={"name": "CI"})
    assert token["expires_at"] is None
    return {"token": token["token"], "project": project, "shapes": shapes, "cancelled": cancelled, **builds}


def resources(client, ids):
    """The path of everything that is stored."""
    yield from ("/users", "/projects", f"/projects/{ids['project']}/members", "/search?q=v1", "/jobs")
    yield f"/builds/{ids['loadable']}/difference/{ids['opencl']}"
    for kind in (*KINDS, "comparisons"):
        yield f"/{kind}"
        for item in answer(client, f"/{kind}")["items"]:
            yield f"/{kind}/{item['id']}"
            if kind in KINDS:
                yield f"/jobs/{item['id']}/log"
            if item.get("status") == "succeeded":
                yield from (f"/{kind}/{item['id']}/{detail}" for detail in DETAILS.get(kind, ()))


def make_data_folder():
    with tempfile.TemporaryDirectory() as folder:
        with running_server(folder, concurrency=1) as server:
            ids = fill(server)
            answers = {path: answer(server.client, path) for path in resources(server.client, ids)}
            save("server.json", {"ids": ids, "answers": answers})
            save("openapi.json", answer(server.client, "/openapi.json"))
        command("backup", "backup.zip", "--data", f"{folder}/data")
        shutil.copytree(f"{folder}/data", "data", ignore=shutil.ignore_patterns("reserve"))
    with contextlib.closing(sqlite3.connect("data/edgesmith.db")) as database:
        assert database.execute("select * from alembic_version").fetchall() == [("0004",)]
        assert not database.execute("select * from workers").fetchall()
        # Free pages still hold the worker's row, with the host's name.
        database.execute("vacuum")
    # The broker's messages name the host too, and nothing is lost with them.
    for path in Path("data").glob("broker.db*"):
        path.unlink()


def assert_anonymous(name, content):
    scratch = Path(tempfile.gettempdir(), tempfile.gettempprefix())
    for private in (f"@{socket.gethostname()}", SOURCE, HERE.parents[1], scratch, f"{Path.home()}/"):
        assert str(private).encode() not in content, f"{name} holds {private}"
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                assert_anonymous(f"{name}/{member}", archive.read(member))


def pack():
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(path for path in Path().rglob("*") if path.is_file()):
            assert_anonymous(path, path.read_bytes())
            member = tarfile.TarInfo(str(path))
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make_inputs()
        make_bundles()
        make_data_folder()
        pack()
