"""Whisper-tiny beside ONNX Runtime: the time from a recording to its last token, at one and two threads.

    python -m benchmarks.speech [RECORDING...] [--rounds N] [--threads N] [--only float]

The model is Xenova/whisper-tiny, which is fetched once into the user's cache folder; EDGESMITH_WHISPER names a folder
that holds it already. The usual recordings are read speech from Debian's pocketsphinx-testdata.

Our time is that of `edgesmith generate`: it has the log-mel front end and the language's detection, in a new process
whose pages are mapped. ONNX Runtime is given the features and the language, is warm, and uses IO binding.
"""

import argparse
import difflib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import edgesmith
from benchmarks.exports import CACHE, cached
from benchmarks.timing import conditions
from edgesmith.generation.recording import read_samples
from tests.support.encoder_decoders import RATE, Peer, features

REPOSITORY = "Xenova/whisper-tiny"
READ_SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
WINDOW_SECONDS, BANDS, MOST_TOKENS = 30, 80, 445
# By row: the suffix of our files and our options, and the suffix of ONNX Runtime's files.
FORMS = {
    "float": ("", {}, ""),
    "quantised files": ("_quantized", {}, "_quantized"),
    "--weights int8": ("", {"weights": "int8"}, "_quantized"),
}


def whisper() -> Path:
    return cached(Path(os.environ.get("EDGESMITH_WHISPER", CACHE / "whisper-tiny")), _fetch)


def _fetch(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    settings = [
        f"{name}.json" for name in ("config", "generation_config", "preprocessor_config", "tokenizer")
    ]
    halves = ("encoder_model", "decoder_model_merged")
    for name in (*settings, *(f"onnx/{half}{form}.onnx" for half in halves for form in ("", "_quantized"))):
        hf_hub_download(REPOSITORY, name, local_dir=folder)


def decoder_file(suffix: str = "") -> Path:
    return whisper() / "onnx" / f"decoder_model_merged{suffix}.onnx"


def usual_recordings(folder: Path) -> list[Path]:
    """One sentence, and five in a row."""
    if not (sentences := sorted(READ_SPEECH.glob("*.wav"))):
        sys.exit("Name some recordings, or install Debian's pocketsphinx-testdata.")
    passage = np.concatenate([soundfile.read(each, dtype="int16")[0] for each in sentences])
    soundfile.write(folder / "passage.wav", passage, RATE)
    return [sentences[0], folder / "passage.wav"]


def peer_transcript(peer: Peer, recording: Path, prefix: list[int]) -> tuple[list[int], float]:
    """Its tokens and its seconds."""
    rules, samples = (
        json.loads((whisper() / "generation_config.json").read_text()),
        read_samples(recording, RATE),
    )
    windows = np.split(samples, range(WINDOW_SECONDS * RATE, len(samples), WINDOW_SECONDS * RATE))
    given, tokens = [features(window, WINDOW_SECONDS, BANDS) for window in windows], []
    start = time.perf_counter()
    for each in given:
        peer.encode(input_features=each)
        tokens += peer.greedy(prefix, rules, MOST_TOKENS)
    return tokens, time.perf_counter() - start


def compare(bundle: edgesmith.Bundle, peer: Peer, recording: Path, rounds: int) -> list[str]:
    """They take turns, and each one's figure is its best."""
    ours, theirs = [], []
    for _ in range(rounds):
        report = bundle.generate(audio=recording)
        tokens, seconds = peer_transcript(peer, recording, report.prompt_tokens)
        ours.append(report.seconds)
        theirs.append(seconds)
        time.sleep(0.5)  # until its threads have stopped spinning
    shared = sum(
        block.size for block in difflib.SequenceMatcher(None, report.tokens, tokens).get_matching_blocks()
    )
    agreement = f"the same {shared}" if report.tokens == tokens else f"{shared} of {len(tokens)}"
    times = (f"{1e3 * min(each):,.0f}" for each in (ours, theirs))
    return [f"{report.audio_seconds:.0f} s", agreement, *times, f"{min(theirs) / min(ours):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, action="append")
    parser.add_argument("--only", choices=FORMS, action="append")
    arguments = parser.parse_args()
    print(
        "| Form | Threads | Compile, s | Recording | Tokens | Edgesmith, ms | ONNX Runtime, ms | Speed-up |"
    )
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        recordings = arguments.recordings or usual_recordings(Path(folder))
        for form in arguments.only or FORMS:
            suffix, options, peer_suffix = FORMS[form]
            for threads in arguments.threads or (1, 2):
                start = time.perf_counter()
                bundle = edgesmith.compile(decoder_file(suffix), threads=threads, **options)
                built = [form, str(threads), f"{time.perf_counter() - start:.0f}"]
                peer = Peer(decoder_file(peer_suffix), threads)
                for recording in recordings:
                    cells = [*built, *compare(bundle, peer, recording, arguments.rounds)]
                    print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n{conditions(bundle, {'ONNX Runtime': 'onnxruntime'})}")


if __name__ == "__main__":
    main()
