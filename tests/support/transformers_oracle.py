"""Asks Hugging Face's transformers, in the Python that EDGESMITH_TORCH_PYTHON names."""

import json
import os
import subprocess

import pytest


def ask_transformers(script, **given):
    """The script has the arguments as variables, and sets `answer`. Both go as JSON."""
    if not (python := os.environ.get("EDGESMITH_TORCH_PYTHON")):
        pytest.skip("set EDGESMITH_TORCH_PYTHON to a Python that has torch and transformers")
    program = f"import json, sys\nglobals().update(json.load(sys.stdin))\n{script}\nprint(json.dumps(answer))"
    done = subprocess.run([python, "-c", program], input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])
