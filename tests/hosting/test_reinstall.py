"""A build cache outlives the installation that filled it, and `doctor` tells what a build would meet."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import ziglang

from edgesmith_workers.sandbox import Isolation
from tests.support.server import EDGESMITH, running_server
from tests.support.service import save_small_model
from tests.workers.calls import CACHED_BYTECODE, build

needs_landlock = pytest.mark.skipif(not Isolation.available().files, reason="this kernel has no Landlock")


def install_zig(folder):
    """As pip would, as far as Zig can tell: the C library's sources are new files. The rest is linked."""
    source, package = Path(ziglang.__file__).parent, folder / "ziglang"
    shutil.rmtree(package, ignore_errors=True)
    (package / "lib/libc").mkdir(parents=True)
    for name in ("__init__.py", "zig"):
        shutil.copy(source / name, package)
    shutil.copytree(source / "lib/libc/glibc", package / "lib/libc/glibc", copy_function=shutil.copy)
    for path in (*source.glob("lib/*"), *source.glob("lib/libc/*")):
        if not (link := package / path.relative_to(source)).exists():
            link.symlink_to(path)


@needs_landlock
def test_jobs_run_after_zig_is_installed_again(tmp_path):
    """Each model is new, since a program that is found in the cache needs no link."""
    sizes = iter(range(1, 10))
    path = os.pathsep.join(filter(None, [str(tmp_path / "zig"), os.environ.get("PYTHONPATH")]))
    variables = CACHED_BYTECODE | {"PYTHONPATH": path}

    def warms_up_and_runs(server):
        model = server.upload(save_small_model(tmp_path / "small.onnx", (next(sizes), 4)))
        job = server.succeeded("runs", server.post(f"/builds/{build(server, model)['id']}/runs")["id"])
        return "Building the libraries" in server.client.get(f"/jobs/{job['id']}/log").raise_for_status().text

    install_zig(tmp_path / "zig")
    with running_server(tmp_path, cache=tmp_path / "cache", variables=variables) as server:
        assert warms_up_and_runs(server)
        # Zig now rebuilds its libraries in the job, since the worker sees no new installation.
        for source in (tmp_path / "zig/ziglang/lib/libc/glibc").rglob("*.c"):
            source.touch()
        assert not warms_up_and_runs(server)
        install_zig(tmp_path / "zig")
        assert warms_up_and_runs(server)


def doctor(**variables):
    done = subprocess.run([EDGESMITH, "doctor", "--json"], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_doctor_finds_a_cache_in_which_nothing_can_be_built(tmp_path):
    (tmp_path / "built").touch()
    found = {target["name"]: target for target in doctor(EDGESMITH_CACHE=str(tmp_path))["targets"]}
    for name in ("cpu", "nnapi", "tta"):
        assert not found[name]["can_run"] and "Set EDGESMITH_CACHE" in found[name]["detail"]


@needs_landlock
@pytest.mark.long
def test_doctor_finds_what_fails_only_in_a_job(tmp_path):
    """Zig's library lies where the local commands can read it, and a job cannot."""
    install_zig(tmp_path / "zig")
    (tmp_path / "zig/ziglang/lib").rename(tmp_path / "lib")
    found = doctor(ZIG_LIB_DIR=str(tmp_path / "lib"), EDGESMITH_CACHE=str(tmp_path / "cache"))
    assert found["targets"][0]["can_run"] and "AccessDenied" in found["job_faults"]["cpu"]
