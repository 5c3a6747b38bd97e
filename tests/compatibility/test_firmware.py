"""The release's commands, run today, give bundles that fit firmware and build scripts written for it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgesmith
from tests.compatibility.release import HERE, RECIPES, assert_kept, assert_outputs, self_test_log
from tests.support.native import shell

# The files that the manual names, where a bundle has them.
NAMED = (
    r"net_(net\.[ch]|weights\.\w+|kernels\.cl)|net\.es\w+|example\S+|runner\.c|Makefile|CMakeLists\.txt|"
    r"README\.md|\w+\.(json|adf|tceasm|bin|mem|coe|kt)|es_(platform|runtime|records|opencl|layer)\.[ch]"
)


def interface(folder):
    """The names that the public headers declare."""
    headers = [folder / name for name in ("net_net.h", "es_runtime.h", "es_opencl.h")]
    code = "".join(path.read_text() for path in headers if path.exists())
    code = re.sub(r"/\*.*?\*/|#include.*?\n", "", code, flags=re.DOTALL)
    names = set(re.findall(r"\b(?:net|NET|ES)_\w+|\bes_\w+(?=\()", code))
    return {name for name in names if not name.endswith("_H")}


def run_firmware(source, folder, name, *libraries):
    """Links it with the bundle's library, and compares its outputs with those of the recipe `name`."""
    shell("make", "-s", "libnet.a", folder=folder)
    command = ["cc", "-std=c11", "-Wall", "-Werror", "-I.", HERE / "firmware" / source, "libnet.a"]
    shell(*command, *libraries, "-o", "firmware", folder=folder)
    samples = np.load(RECIPES[name].data)["x"].tobytes()
    done = subprocess.run("./firmware", cwd=folder, input=samples, capture_output=True)
    assert done.returncode == 0, done.stderr
    ((key, wanted),) = np.load(f"bundles/{name}.npz").items()
    assert_outputs(name, {key: np.frombuffer(done.stdout, np.float32).reshape(wanted.shape)})


@pytest.mark.parametrize("name", RECIPES)
def test_a_compile_command_replaces_its_old_bundle_and_keeps_the_interface(name, cli, tmp_path):
    old = Path("bundles", name)
    new = shutil.copytree(old, tmp_path / "bundle")
    report, stored = cli(*RECIPES[name].command(new), "--json"), json.loads((old / "report.json").read_text())
    for field in ("format_version", "target", "hardware", "options", "macs"):
        assert_kept(stored[field], report[field])
    assert report.keys() >= stored.keys() and report["memory"].keys() >= stored["memory"].keys()
    assert interface(old) <= interface(new)
    assert {file for file in stored["files"] if re.fullmatch(NAMED, file)} <= set(report["files"])
    default_goals = re.search(r"^all:(.*)", (old / "Makefile").read_text(), re.MULTILINE)[1].split()
    shell("make", "--dry-run", "all", *default_goals, "runner", "check", "clean", folder=new)
    # Calibration sums floats, so its scales can differ from one processor to another.
    if not RECIPES[name].calibration:
        samples = {"x": np.load(RECIPES[name].data)["x"]}
        assert_outputs(name, edgesmith.Bundle.load(new).run(samples, consecutive=True))


def test_cpu_firmware_and_the_self_test_build_and_run(cli, tmp_path):
    folder = tmp_path / "bundle"
    cli("compile", "recurrent.nnl", "--hardware", "portable", "--name", "net", "-o", folder)
    shell("make", "-s", "check", "CC=gcc", """CFLAGS=-DNET_WEIGHTS_SECTION='".flash_model"'""", folder=folder)
    assert b".flash_model" in (folder / "example").read_bytes()
    run_firmware("cpu.c", folder, "state", "-lm")
    (tmp_path / "serial.log").write_text(self_test_log(folder))
    assert cli("import-log", folder, tmp_path / "serial.log", "--json")["basis"] == "measured"


def test_opencl_firmware_builds_and_runs(cli, tmp_path):
    folder = tmp_path / "bundle"
    cli("compile", "saved/tiny.nnl", "--target", "opencl", "--name", "net", "-o", folder)
    run_firmware("opencl.c", folder, "cpu", "-lOpenCL")
    # The bundle's README names the sources to ship, for those who do not use its Makefile.
    sources = [HERE / "firmware/opencl.c", "net_net.c", "es_opencl.c", "es_layer.c"]
    shell("cc", "-DCL_TARGET_OPENCL_VERSION=120", "-I.", *sources, "-lOpenCL", "-o", "by_hand", folder=folder)
