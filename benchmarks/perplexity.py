"""The perplexity of SmolLM2's bundle with packed weights, beside that of llama.cpp's Q4_0.

    python -m benchmarks.perplexity TEXT [--bundle DIR] [--llama-cpp BIN_FOLDER --gguf FILE ...] [--windows N]

TEXT is plain English, such as lee_background.cor, the news articles among the test data in gensim's wheel. Both sides
follow llama-perplexity: windows of 512 tokens from an empty cache, of which the second half is scored.
"""

import argparse
import re
import subprocess
import time
from pathlib import Path

import numpy as np

import edgesmith
from benchmarks.smollm2 import smollm2
from edgesmith.datasets.tokens import load_tokenizer
from edgesmith.ir import Array
from edgesmith.options import TOKENIZER

WINDOW, CHUNK = 512, 64


def perplexity(bundle: edgesmith.Bundle, text: str, windows: int) -> float:
    tokens = np.array(load_tokenizer(bundle.build.files[TOKENIZER])[1].encode(text).ids)
    losses: list[float] = []
    for window in tokens[: min(windows, len(tokens) // WINDOW) * WINDOW].reshape(-1, WINDOW):
        logits = _logits(bundle, window)[WINDOW // 2 : -1].astype(np.float64)
        wanted = np.take_along_axis(logits, window[WINDOW // 2 + 1 :, None], 1)
        losses += np.log(np.exp(logits - wanted).sum(axis=1)).tolist()
    return float(np.exp(np.mean(losses)))


def _logits(bundle: edgesmith.Bundle, tokens: Array) -> Array:
    bundle.reset()
    names, rows = {port.source.name for port in bundle.report.inputs}, []
    for past in range(0, len(tokens), CHUNK):
        inputs = {
            "input_ids": tokens[None, past : past + CHUNK],
            "attention_mask": np.ones((1, past + CHUNK), np.int64),
            "position_ids": np.arange(past, past + CHUNK)[None],
        }
        rows.append(bundle.run({name: inputs[name] for name in names})["logits"][0])
    return np.concatenate(rows)


def llama_cpp_perplexity(programs: Path, model: Path, text: Path, windows: int) -> float:
    options = [
        "-m",
        model,
        "-f",
        text,
        "-c",
        str(WINDOW),
        "-b",
        str(WINDOW),
        "--chunks",
        str(windows),
        "-t",
        "1",
    ]
    done = subprocess.run(
        [programs / "llama-perplexity", *options], capture_output=True, text=True, check=True
    )
    (found,) = re.findall(r"Final estimate: PPL = ([\d.]+)", done.stdout + done.stderr)
    return float(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--bundle", type=Path, help="By default, SmolLM2 is compiled with --weights.")
    parser.add_argument("--weights", default="int4")
    parser.add_argument("--cache", default="float32")
    parser.add_argument("--llama-cpp", type=Path)
    parser.add_argument("--gguf", type=Path, nargs="*", default=[])
    parser.add_argument("--windows", type=int, default=20)
    given = parser.parse_args()
    if given.bundle:
        bundle = edgesmith.Bundle.load(given.bundle)
    else:
        start = time.perf_counter()
        dims = {"sequence_length": f"1..{CHUNK}", "past_sequence_length": f"0..{WINDOW - 1}"}
        bundle = edgesmith.compile(
            smollm2(),
            dims=dims,
            state={"past_key_values.*": "present.*"},
            weights=given.weights,
            cache=given.cache,
        )
        print(f"Compiled in {time.perf_counter() - start:.0f} s")
    ours = perplexity(bundle, given.text.read_text(encoding="utf-8"), given.windows)
    print(
        f"Edgesmith: perplexity {ours:.2f}, {bundle.report.memory.weights_bytes:,} bytes of weights",
        flush=True,
    )
    for model in given.gguf:
        theirs = llama_cpp_perplexity(given.llama_cpp, model, given.text, given.windows)
        print(f"llama.cpp, {model.name}: perplexity {theirs:.2f}, {model.stat().st_size:,} bytes in the file")


if __name__ == "__main__":
    main()
