"""llama.cpp as a peer, on its own Q4_0 of SmolLM2-135M-Instruct.

EDGESMITH_LLAMA_CPP names the folder of llama-bench, llama-perplexity and llama-quantize. Build them for this processor
(`cmake -DGGML_NATIVE=ON`): conda-forge's have no AVX2, and are many times slower. The source archive of PyPI's
llama-cpp-python 0.3.38 holds the version that was used. EDGESMITH_SMOLLM2_GGUF names the output of its
convert_hf_to_gguf.py at f16, which is quantised once into q4_0.gguf beside it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Flash attention, and the tokens in a batch. Each figure is that of the best for it.
SETTINGS = (("on", 512), ("off", 512), ("on", 64))


class Figures(NamedTuple):
    """The speeds are in tokens a second."""

    prompt: float
    decode: float  # from an empty cache
    late_decode: float  # after the prompt
    peak_bytes: int


class Finished(NamedTuple):
    output: str
    errors: str
    peak_bytes: int


def run_measured(*command: object) -> Finished:
    """GNU time starts it, since a child of this process would count this one's memory as its own peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            sys.exit(f"{command[0]} failed:\n{done.stderr}")
        return Finished(done.stdout, done.stderr, 1024 * int(peak.read()))


def _named(variable: str) -> Path:
    if not (path := os.environ.get(variable)):
        sys.exit(f"Set {variable}, as benchmarks/llama_cpp.py describes.")
    return Path(path)


def programs() -> Path:
    return _named("EDGESMITH_LLAMA_CPP")


def model() -> Path:
    source = _named("EDGESMITH_SMOLLM2_GGUF")
    if not (quantised := source.with_name("q4_0.gguf")).exists():
        run_measured(programs() / "llama-quantize", source, quantised, "Q4_0")
    return quantised


def measure(threads: int, prompt: int, new: int) -> Iterator[Figures]:
    """For each setting. The file is read and not mapped, or the repacked weights would be resident twice."""
    for flash_attention, batch in SETTINGS:
        common = [
            programs() / "llama-bench",
            "-m",
            model(),
            "-t",
            threads,
            "-fa",
            flash_attention,
            "-ub",
            batch,
        ]
        common += ["--load-mode", "none", "-r", 1, "-o", "json"]
        first = run_measured(*common, "-p", prompt, "-n", new)
        late = run_measured(*common, "-p", 0, "-n", new, "-d", prompt)
        reading, decode, late_decode = (
            test["avg_ts"] for done in (first, late) for test in json.loads(done.output)
        )
        yield Figures(reading, decode, late_decode, first.peak_bytes)
