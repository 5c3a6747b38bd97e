"""Seeded damage to each kind of file that users give. Anything but an EdgesmithError goes to the caller."""

import json
import os
import random
import re
import shutil
from pathlib import Path
from unittest import mock

import edgesmith
from edgesmith.descriptions import read_hardware
from edgesmith.gate import read_budget
from edgesmith.targets import get_target, target_names
from tests.support.service import save_small_model

KINDS = ("onnx", "tflite", "nnef", "nnl", "hardware", "budget")
ROOT = Path(__file__).parents[2]
NUMBERS = (
    b"0",
    b"-1",
    b"1",
    b"2",
    b"7",
    b"255",
    b"100000",
    b"2147483648",
    b"1e38",
    b"1e999",
    b"0.5",
    b"9" * 30,
)
WORDS = (b"nan", b"true", b"null", b'""', b"[]", b"{}", b"[[1]]", b'"\\u0000"', b"(", b"]", b"\xff", b"\n")
BUDGET = """data = "test.npz"
data_options = { scale = [0.5], classes = ["a", "b"] }
[m4]
target = "cpu"
hardware = { base = "cortex-m4", clock_mhz = 80 }
options = { ram = "10K", dims = { n = 1 }, threads = 1 }
ram = "24K"
flash = 65536
accuracy = "89%"
[dsp]
offloaded = 0.99
latency = { packets = 35000, hardware = "v66", basis = "counted" }
regression = { ram = 0, latency = "2%" }
"""


def damaged_bytes(data, draw):
    """Weights fill the middle of a model, so most changes go near its ends, where its structure is."""
    data = bytearray(data)
    for _ in range(draw.choice((1, 1, 2, 4))):
        reach = draw.randrange(min(len(data), draw.choice((200, 6000, 20_000, len(data)))) or 1)
        at = draw.choice((reach, max(len(data) - 1 - reach, 0)))
        match draw.randrange(10):
            case 0:
                del data[at : draw.choice((at + 1, at + 16, len(data)))]
            case 1:
                data[at:at] = draw.randbytes(draw.choice((1, 4)))
            case 2 | 3:
                value = draw.choice((0, 1, 3, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 0x7FC00000, 0x7F800000))
                data[at & -4 : (at & -4) + 4] = value.to_bytes(4, "little")
            case _:
                data[at : at + 1] = bytes([draw.choice((0, 1, 2, 5, 127, 255, draw.randrange(256)))])
    return bytes(data)


def damaged_text(text, draw):
    def replaced(pattern, choices):
        found = draw.choice(list(re.finditer(pattern, text)))
        return text[: found.start()] + draw.choice(choices) + text[found.end() :]

    lines = text.splitlines(keepends=True)
    a, b = draw.randrange(len(lines)), draw.randrange(len(lines))
    match draw.randrange(8):
        case 0:
            return damaged_bytes(text, draw)
        case 1:
            return b"".join(lines[:a] + lines[b : b + draw.randrange(2)] + lines[a + draw.randrange(2) :])
        case 2 | 3:
            return replaced(rb"\w+", re.findall(rb"\w+", text))
        case 4:
            return replaced(rb'"[^"\n]*"|[\w.]+|[^\w\s]', WORDS)
    return replaced(rb"\b\d[\d.]*", NUMBERS)


class Corruptions:
    def __init__(self, kind, corpus, folder):
        self.kind, self.folder = kind, folder
        self.model = save_small_model(folder / "small.onnx")
        self.originals = self._originals(corpus / "models")

    def outcome(self, seed, compiles):
        draw = random.Random(f"{self.kind} {seed}")
        original = self.originals[seed % len(self.originals)]
        path = file = self.folder / "damaged" / original.name
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir()
        if original.is_dir():
            shutil.copytree(original, path, copy_function=shutil.copyfile)
            file = draw.choice(
                [path / "graph.nnef", draw.choice(sorted(p for p in path.rglob("*") if p.is_file()))]
            )
        else:
            shutil.copyfile(original, path)
        is_binary = file.suffix in (".onnx", ".tflite", ".dat")
        file.write_bytes((damaged_bytes if is_binary else damaged_text)(file.read_bytes(), draw))
        try:
            self._use(path, compiles)
        except edgesmith.EdgesmithError as error:
            assert len(str(error).split()) > 2, error
            return "error"
        return "result"

    def _use(self, path, compiles):
        if self.kind == "budget":
            read_budget(path)
        elif self.kind == "hardware":
            hardware = read_hardware(str(path))
            get_target(path.stem).hardware(hardware)
            if compiles:
                model = (
                    self.model
                    if path.stem in ("cpu", "opencl")
                    else ROOT / "compilers/edgesmith/examples/shapes_int8.onnx"
                )
                edgesmith.compile(model, path.stem, hardware=hardware)
        elif compiles:
            # A damaged size can make a valid model that is thousands of times larger, and rightly slow to compile.
            edgesmith.inspect(path)
            with mock.patch.dict(os.environ, EDGESMITH_MAX_TENSOR_BYTES="64M"):
                edgesmith.compile(path, hardware="portable")
        else:
            edgesmith.inspect(path)

    def _originals(self, models):
        match self.kind:
            case "onnx":
                names = ("mnist_cntk", "kws_tf2onnx", "micro_kws_qdq", "micro_kws_qoperator")
                return [models / f"onnx/{name}.onnx" for name in names]
            case "tflite":
                return [
                    models / f"tflite/{name}.tflite"
                    for name in ("kws_int8", "mnist_lstm_int8", "kws_float_hybrid")
                ]
            case "nnef":
                return [models / f"nnef/{name}" for name in ("mnist", "cts_conv3x3_stride2x2", "cts_linear")]
            case "nnl":
                return [ROOT / f"examples/{name}.nnl" for name in ("lenet", "edges")]
            case "budget":
                return [self._written("budget.toml", BUDGET)]
        return [
            self._written(
                f"{name}.json", json.dumps(get_target(name).hardware(None).model_dump(mode="json"), indent=1)
            )
            for name in target_names()
        ]

    def _written(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name
