"""What pyproject.toml declares is enough: each extra alone, and at the lowest versions that it allows."""

import importlib.metadata
import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.hosting import ROOT, program, running_postgres, running_s3, running_team
from tests.support.installs import run_on_every_target
from tests.support.server import running_server

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
SOURCES = os.pathsep.join(str(ROOT / top) for top in ("backend", "cli", "compilers", "migrations", "workers"))

# Every module, and what the libraries import only once a setting asks for it.
IMPORT_ALL = """
import importlib, pkgutil, sys
team = sys.argv[1] == "team"
skipped = ("__main__", "edgesmith_migrations.env") + (() if team else ("storage.s3",))
for name in ("edgesmith", "edgesmith_backend", "edgesmith_cli", "edgesmith_migrations", "edgesmith_workers"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith(skipped):
            importlib.import_module(module.name)
import celery.worker.consumer, kombu.transport.sqlalchemy, python_multipart, uvicorn.protocols.http.httptools_impl
if team:
    import kombu.transport.redis, psycopg, redis
"""


def declared(extra):
    """With those of the extras that it includes."""
    found = []
    for each in map(Requirement, EXTRAS.get(extra, [])):
        found += (
            [other for name in each.extras for other in declared(name)]
            if each.name == "edgesmith"
            else [each]
        )
    return found + [each for each in map(Requirement, PROJECT["dependencies"]) if each not in found]


def needs(requirement):
    """What the installed version asks for, with the extras that are asked of it."""
    listed = map(Requirement, importlib.metadata.requires(requirement.name) or [])
    extras = ["", *requirement.extras]
    return [
        each for each in listed if not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras)
    ]


def lower_bounds(extra):
    return {
        canonicalize_name(each.name): Version(bound.version)
        for each in declared(extra)
        for bound in each.specifier
        if bound.operator in (">=", "==")
    }


@pytest.mark.parametrize("extra", ["none", "team"])
def test_all_imports_with_only_what_an_extra_brings(tmp_path, extra):
    pending, reached = declared(extra), set()
    while pending:
        if (requirement := pending.pop()) not in reached:
            reached.add(requirement)
            pending += needs(requirement)
    for distribution in map(importlib.metadata.distribution, {"edgesmith", *(each.name for each in reached)}):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (tmp_path / top).exists():
                (tmp_path / top).symlink_to(distribution.locate_file(top))
    # -S leaves out site-packages.
    environment = os.environ | {"PYTHONPATH": f"{SOURCES}{os.pathsep}{tmp_path}"}
    run(sys.executable, "-S", "-P", "-c", IMPORT_ALL, extra, env=environment)


def test_no_lower_bound_is_below_what_another_needs():
    """Offline, so only of the packages whose installed version is their lowest."""
    bounds, too_low = lower_bounds("team"), []
    for requirement in declared("team"):
        if (
            Version(importlib.metadata.version(requirement.name))
            == bounds[canonicalize_name(requirement.name)]
        ):
            for need in needs(requirement):
                bound = bounds.get(canonicalize_name(need.name))
                if bound and bound not in need.specifier:
                    too_low.append(f"{requirement.name} needs {need}, but we allow {bound}")
    assert too_low == []


def run(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def install(folder, extra, lowest):
    """From the package index. With `lowest`, every declared bound is taken exactly, so each must be a release."""
    pins = lower_bounds(extra) if lowest else {}
    (folder / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
    uv, python = program("uv"), folder / "env/bin/python"
    run(uv, "venv", "--python", sys.executable, folder / "env")
    project = f"{ROOT}[{extra}]" if extra in EXTRAS else ROOT
    run(uv, "pip", "install", "--python", python, "--constraints", folder / "pins.txt", "--editable", project)
    return python


@pytest.mark.long
@pytest.mark.parametrize("lowest", [False, True], ids=["newest", "lowest"])
class TestAFreshInstall:
    def test_with_no_extra(self, tmp_path, lowest):
        python = install(tmp_path, "none", lowest)
        run(python, "-c", IMPORT_ALL, "none")
        command = python.with_name("edgesmith")
        mistyped = subprocess.run([command, "compile", "--tagret"], capture_output=True, text=True)
        assert mistyped.returncode == 2 and "Traceback" not in mistyped.stderr
        with running_server(tmp_path, command=command) as server:
            run_on_every_target(server, tmp_path)

    def test_for_a_team(self, tmp_path, lowest):
        python = install(tmp_path, "team", lowest)
        with (
            running_postgres() as postgres,
            running_s3(tmp_path) as s3,
            running_team(tmp_path, postgres, programs=python.parent, **s3) as team,
        ):
            worker = team.add_worker()
            team.api.ready("Sign in")
            worker.ready("Taking the queues")
            run_on_every_target(team, tmp_path)

    def test_for_the_tests(self, tmp_path, lowest):
        run(install(tmp_path, "test", lowest), "-m", "pytest", "--collect-only", "-q", cwd=ROOT)

    def test_for_the_benchmarks(self, tmp_path, lowest):
        python = install(tmp_path, "benchmark", lowest)
        run(
            python,
            "-c",
            "import benchmarks.cpu_speed, benchmarks.opencl_tinygrad, matplotlib.pyplot, tinygrad",
            cwd=ROOT,
        )
