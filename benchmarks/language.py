"""SmolLM2-135M in int4 beside llama.cpp's Q4_0: speeds, peak memory, perplexity and the time to compile.

    python -m benchmarks.language [--text FILE] [--threads 1 2] [--rounds 3]

Ours is the bundle's own `generate` program, built by plain `make`. benchmarks/smollm2.py and benchmarks/llama_cpp.py
say what each side needs. The two take turns, and each figure is the best round's, since other load only slows one.
Perplexity needs a text, as benchmarks/perplexity.py describes.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks import llama_cpp
from benchmarks.llama_cpp import Figures, run_measured
from benchmarks.perplexity import llama_cpp_perplexity, perplexity
from benchmarks.smollm2 import smollm2
from edgesmith import Bundle
from edgesmith.datasets.tokens import load_tokenizer
from edgesmith.targets.cpu.target import processor_name

PROMPT, NEW, CHUNK, WINDOWS = 512, 128, 64, 20
# A request for a story, which the model goes on with for longer than `NEW` tokens.
REQUEST = "Once upon a time, in a village by the sea, there lived"
OPTIONS = (
    *("--dim", f"sequence_length=1..{CHUNK}", "--dim", f"past_sequence_length=0..{PROMPT + NEW}"),
    *("--state", "past_key_values.*=present.*", "--weights", "int4", "--cache", "float16"),
)


def compile_bundle(folder: Path, threads: int) -> tuple[float, float]:
    """The seconds that `edgesmith compile` and `make` take."""
    command = [sys.executable, "-m", "edgesmith_cli", "compile", smollm2(), *OPTIONS, "--threads", threads]
    times = [time.perf_counter()]
    for each in ([*command, "-o", folder], ["make", "-C", folder]):
        run_measured(*each)
        times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]


def measure_bundle(folder: Path) -> Figures:
    request = load_tokenizer(smollm2().with_name("tokenizer.json").read_bytes())[1].encode(REQUEST).ids

    def generate(tokens: list[int]) -> tuple[float, float, int]:
        done = run_measured(folder / "generate", ",".join(map(str, tokens)), NEW + 1)
        prompt, new = map(float, re.findall(r"([\d.]+) tokens a second", done.errors))
        return prompt, new, done.peak_bytes

    _, decode, _ = generate(request)
    prompt, late_decode, peak_bytes = generate((request * PROMPT)[-PROMPT:])
    return Figures(prompt, decode, late_decode, peak_bytes)


def read_bandwidth(folder: Path, threads: int, size: int) -> float:
    """In bytes a second, of a buffer as large as the weights."""
    program, source = folder / "read_bandwidth", Path(__file__).with_name("read_bandwidth.c")
    if not program.exists():
        run_measured("cc", "-O2", "-march=native", "-pthread", source, "-o", program)
    return float(run_measured(program, threads, size).output)


def best(rounds: Iterable[Figures]) -> Figures:
    *speeds, peaks = zip(*rounds, strict=True)
    prompt, decode, late_decode = map(max, speeds)
    return Figures(prompt, decode, late_decode, min(peaks))


def compare(scratch: Path, threads: int, rounds: int) -> Bundle:
    folder = scratch / f"threads{threads}"
    compiling, making = compile_bundle(folder, threads)
    bundle = Bundle.load(folder)
    size = bundle.report.memory.weights_bytes
    our_rounds, their_rounds, bandwidths = [], list[Figures](), []
    for _ in range(rounds):
        our_rounds.append(measure_bundle(folder))
        their_rounds += llama_cpp.measure(threads, PROMPT, NEW)
        bandwidths.append(read_bandwidth(scratch, threads, size))
    ours, theirs, bandwidth = best(our_rounds), best(their_rounds), max(bandwidths)
    rows = (
        (f"Prompt of {PROMPT}, tokens a second", ours.prompt, theirs.prompt),
        (f"The first {NEW} new, tokens a second", ours.decode, theirs.decode),
        (f"{NEW} new after that prompt, tokens a second", ours.late_decode, theirs.late_decode),
        ("Peak resident memory, MB", ours.peak_bytes / 1e6, theirs.peak_bytes / 1e6),
        ("Weights, MB", size / 1e6, llama_cpp.model().stat().st_size / 1e6),
    )
    print(
        f"| {threads} thread{'s' * (threads > 1)} | Edgesmith | llama.cpp | Ratio |\n| --- | ---: | ---: | ---: |"
    )
    for name, our, their in rows:
        print(f"| {name} | {our:,.0f} | {their:,.0f} | {our / their:.2f} |")
    print(
        f"\nThe first new tokens read the weights at {size * ours.decode / 1e9:.1f} GB/s, which is "
        f"{size * ours.decode / bandwidth:.0%} of a plain loop's {bandwidth / 1e9:.1f}. "
        f"`edgesmith compile` takes {compiling:.0f} s, and `make` {making:.0f} s.\n",
        flush=True,
    )
    return bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--text", type=Path)
    arguments = parser.parse_args()
    llama_cpp.model()
    with tempfile.TemporaryDirectory() as scratch:
        for threads in arguments.threads:
            bundle = compare(Path(scratch), threads, arguments.rounds)
    if text := arguments.text:
        ours = perplexity(bundle, text.read_text(encoding="utf-8"), WINDOWS)
        theirs = llama_cpp_perplexity(llama_cpp.programs(), llama_cpp.model(), text, WINDOWS)
        print(f"Perplexity on {WINDOWS} windows of {text.name}: {ours:.2f}, and llama.cpp's is {theirs:.2f}.")
    print(f"Measured on {processor_name()} ({bundle.report.hardware['level']}).")


if __name__ == "__main__":
    main()
