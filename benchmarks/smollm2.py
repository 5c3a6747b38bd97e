"""SmolLM2-135M-Instruct as ONNX with its caches, beside its tokenizer. It is made once, into the user's cache folder.

    python -m benchmarks.smollm2

Making it needs EDGESMITH_OPTIMUM_PYTHON: a Python with torch, onnxruntime and optimum-onnx. EDGESMITH_SMOLLM2 names a
folder that holds the export already.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.exports import CACHE, cached

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm2() -> Path:
    """The path of model.onnx."""
    return cached(Path(os.environ.get("EDGESMITH_SMOLLM2", CACHE / "smollm2")), _export) / "model.onnx"


def _export(folder: Path) -> None:
    if not (python := os.environ.get("EDGESMITH_OPTIMUM_PYTHON")):
        sys.exit(
            "SmolLM2 must first be exported. Set EDGESMITH_OPTIMUM_PYTHON to a Python with optimum-onnx."
        )
    options = ["--model", REPOSITORY, "--task", "text-generation-with-past"]
    subprocess.run([python, "-m", "optimum.exporters.onnx", *options, folder], check=True)


if __name__ == "__main__":
    print(smollm2())
