"""Follows docs/tutorial.md: saves each file that it shows, and runs each of its `sh` commands."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edgesmith.runtime.toolchain import zig_cache

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
TRAINING = "python train.py"
# What the page's train.py wrote, without the exporter's metadata.
EXPORT = Path(__file__).parent / "data" / "waves.onnx"


def follow(folder, train):
    """Runs the page in `folder`, with `train()` for the PyTorch step, and checks what the page promises."""
    for name, text in re.findall(r"Save \w+ as `([\w.]+)`[^`]*```\w*\n(.*?)```", PAGE, re.DOTALL | re.I):
        (folder / name).write_text(text)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "ZIG_GLOBAL_CACHE_DIR": str(zig_cache())}
    printed = {}
    for command in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        if command == TRAINING:
            train()
            continue
        words = shlex.split(command)
        result = subprocess.run(
            words, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        printed[words[1] if words[0] == "edgesmith" else words[0]] = result.stdout + result.stderr

    assert json.loads((folder / "waves" / "report.json").read_text())["memory"]["arena_bytes"] <= 3 * 1024
    accuracy = float(re.search(r"([\d.]+)%", printed["evaluate"])[1])
    assert accuracy >= float(re.search(r"Expect at least (\d+)%", PAGE)[1])
    assert "entry symbol" not in printed["python"]
    assert printed["qemu-system-arm"].strip() == re.search(r"It prints `(\w+)`", PAGE)[1]


def test_from_the_exported_model_to_running_firmware(tmp_path):
    follow(tmp_path, lambda: shutil.copy(EXPORT, tmp_path))


@pytest.mark.long
def test_from_pytorch_to_running_firmware(tmp_path):
    python = os.environ.get("EDGESMITH_TORCH_PYTHON")
    if not python:
        pytest.skip("set EDGESMITH_TORCH_PYTHON to a Python that has torch and onnxscript")
    follow(tmp_path, lambda: subprocess.run([python, *TRAINING.split()[1:]], cwd=tmp_path, check=True))
