"""Pretrained float models, each with samples to calibrate on and others to be judged on.

No photo, recording or sentence is in both. EDGESMITH_PHOTOS names the root under which Debian's opencv-doc,
mate-backgrounds and lomiri-wallpapers-16.04 are installed or unpacked, by default /.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from tokenizers import Tokenizer

import edgesmith
from benchmarks.exports import CACHE, cached, export
from benchmarks.timing import CORPUS
from edgesmith.ir import Array

Arrays = dict[str, Array]  # by input, with an extra leading axis of samples
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = ("usr/share/doc/opencv-doc/examples/data", "usr/share/backgrounds")
TOKENS = 32


def top_class(scores: Array, _: Arrays) -> Array:
    return scores.reshape(len(scores), -1).argmax(axis=1)


def pooled(outputs: Array, inputs: Arrays) -> Array:
    """A unit vector for each sample: for a sentence, along the mean of its tokens."""
    if "attention_mask" in inputs:
        outputs = np.sum(outputs * inputs["attention_mask"][..., None], axis=(1, 2))
    rows = outputs.reshape(len(outputs), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def nearest_sentence(states: Array, inputs: Arrays) -> Array:
    """For each sentence, the other one whose embedding has the greatest cosine."""
    embeddings = pooled(states, inputs)
    return (embeddings @ embeddings.T - 2 * np.eye(len(embeddings))).argmax(axis=1)


@dataclass(frozen=True)
class Case:
    model: Path
    peer_model: Path  # the same network, in a form whose products ONNX Runtime can all quantise
    calibration: Arrays
    judged: Arrays
    answers: Callable[[Array, Arrays], Array] = top_class

    def load(self) -> edgesmith.Model:
        return edgesmith.load(self.model, shapes={name: list(x.shape[1:]) for name, x in self.judged.items()})


def _case(model: Path, calibration: Array, judged: Array, peer_model: Path | None = None) -> Case:
    # ONNX Runtime's quantiser fails on CNTK's biases, which are nodes of their own.
    if model.suffix != ".onnx" or model.stem == "mnist_cntk":
        folder = CACHE / "quantisation" / f"{model.stem}.converted"
        peer_model = cached(folder, lambda new: edgesmith.convert(model, new / "float.onnx")) / "float.onnx"
    (port,) = edgesmith.load(model).graph.inputs
    arrays = (
        {port.name: x.astype(np.float32).reshape(-1, *port.source.shape)} for x in (calibration, judged)
    )
    return Case(model, peer_model or model, *arrays)


def _moved(x: Array, rows: Sequence[int], columns: Sequence[int]) -> Array:
    """Rolled copies give more samples near a boundary between classes."""
    return np.concatenate([np.roll(x, (down, right), (1, 2)) for down in rows for right in columns])


def digits(model: Path, peer_model: Path | None = None) -> Case:
    x = np.load(CORPUS / "data/mnist_500.npz")["x"] / 255
    return _case(model, x[:100], _moved(x[100:], (-2, 0, 2), (-2, 0, 2)), peer_model)


def cifar(file: str, prepare: Callable[[Array], Array]) -> Case:
    x = np.load(CORPUS / "data/cifar10_200.npz")["x"]
    judged = _moved(np.concatenate([x[50:], x[50:, :, ::-1]]), (-2, 0, 2), (-2, 0, 2))
    return _case(CORPUS / "models" / file, prepare(x[:50]), prepare(judged))


def keywords(file: str) -> Case:
    x = (np.load(CORPUS / "data/kws_500.npz")["x"] - 83.0) * 0.584702909
    return _case(CORPUS / "models" / file, x[:100], _moved(x[100:], (0, -4, -2, 2, 4), (0,)))


def _normalised(x: Array, mean: object = MEAN, deviation: object = DEVIATION) -> Array:
    return ((x / 255 - mean) / deviation).transpose(0, 3, 1, 2)


def _crops(size: int, judged: int) -> tuple[Array, Array]:
    """32 random crops of every third photo, and `judged` of the others."""

    def fill(folder: Path) -> None:
        root, random = Path(os.environ.get("EDGESMITH_PHOTOS", "/")), np.random.default_rng(0)
        files = sorted(file for part in PHOTOS for file in (root / part).rglob("*.jpg"))
        # Numbered shots of one chessboard would be most of the set.
        photos = [Image.open(file) for file in files if not re.fullmatch(r"(left|right)\d+", file.stem)]
        assert len(photos) > 50, f"{root} lacks the packages that {Path(__file__).name} names"
        for photo in photos:
            photo.thumbnail((640, 640))

        def crop(photo: Image.Image) -> Array:
            side = random.uniform(0.5, 1) * min(photo.size)
            left, top = random.uniform(0, np.subtract(photo.size, side))
            return np.asarray(
                photo.convert("RGB").resize((size, size), box=(left, top, left + side, top + side))
            )

        parts = {"seen": (photos[::3], 32), "unseen": (photos[1::3] + photos[2::3], judged)}
        for name, (some, count) in parts.items():
            np.save(folder / name, [crop(some[at % len(some)]) for at in range(count)])

    folder = cached(CACHE / "quantisation" / f"crops-{size}-{judged}", fill)
    return np.load(folder / "seen.npy"), np.load(folder / "unseen.npy")


def imagenet(name: str, *normalisation: object) -> Case:
    return _case(export(name).onnx, *(_normalised(x, *normalisation) for x in _crops(224, 200)))


def wake_words() -> Case:
    return _case(CORPUS / "models/tflite/vww_float.tflite", *(x / 255 for x in _crops(96, 1000)))


def sentences() -> Case:
    """Sentences of Python's reference manual."""
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    found = re.findall(r"(?<=\. )[A-Z][a-z][\w ,’-]{40,160}\.", " ".join(" ".join(topics.values()).split()))
    encoded = tokenizer.encode_batch(np.random.default_rng(0).permutation(sorted(set(found))).tolist())
    encoded = [each for each in encoded if sum(each.attention_mask) <= TOKENS][:464]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    arrays = {
        name: np.array([[getattr(each, field)[:TOKENS]] for each in encoded])
        for name, field in fields.items()
    }
    model = Path(hf_hub_download(repository, "onnx/model.onnx"))
    parts = ({name: x[part] for name, x in arrays.items()} for part in (np.s_[:64], np.s_[64:]))
    return Case(model, model, *parts, nearest_sentence)


def lstm() -> Case:
    """The corpus's Keras LSTM, with float weights. ONNX Runtime has no static int8 LSTM, so gets it unrolled."""

    def fill(folder: Path) -> None:
        reader = Interpreter(str(CORPUS / "models/tflite/mnist_lstm_int8.tflite"))
        scales = [tensor["quantization"][0] for tensor in reader.get_tensor_details()]

        def joined(*numbers: int) -> Array:
            # Half a step of seeded noise takes the weights off the int8 grid, which would favour per-tensor scales.
            parts = [(reader.get_tensor(at), scales[at], np.random.default_rng(at)) for at in numbers]
            return np.concatenate(
                [(x + random.uniform(-0.5, 0.5, x.shape)) * scale for x, scale, random in parts]
            )

        # The gates in ONNX's order: input, output, forget, cell.
        w, r, b = joined(8, 11, 9, 10), joined(12, 15, 13, 14), joined(2, 5, 3, 4)
        head = {"dense": joined(6), "bias": joined(7)}
        node = helper.make_node
        rolled = [
            node("Transpose", ["x"], ["rows"], perm=[1, 0, 2]),
            node("LSTM", ["rows", "w", "r", "b"], ["states"], hidden_size=20),
        ]
        _save(
            folder / "lstm.onnx", rolled, head | {"w": w[None], "r": r[None], "b": np.append(b, 0 * b)[None]}
        )
        steps = [
            node("Flatten", ["x"], ["flat"]),
            node("Split", ["flat"], [f"x{t}" for t in range(28)], axis=1),
        ]
        for t in range(28):
            h, c = (f"h{t - 1}", f"c{t - 1}") if t else ("zeros", "zeros")
            steps += [
                node("Gemm", [f"x{t}", "w", "b"], [f"wx{t}"], transB=1),
                node("MatMul", [h, "r"], [f"rh{t}"]),
                node("Add", [f"wx{t}", f"rh{t}"], [f"gates{t}"]),
                node("Split", [f"gates{t}"], [f"{gate}_{t}" for gate in "iofg"], axis=1),
                *(
                    node("Tanh" if gate == "g" else "Sigmoid", [f"{gate}_{t}"], [f"{gate}{t}"])
                    for gate in "iofg"
                ),
                node("Mul", [f"f{t}", c], [f"kept{t}"]),
                node("Mul", [f"i{t}", f"g{t}"], [f"new{t}"]),
                node("Add", [f"kept{t}", f"new{t}"], [f"c{t}"]),
                node("Tanh", [f"c{t}"], [f"tanh{t}"]),
                node("Mul", [f"o{t}", f"tanh{t}"], [f"h{t}"]),
            ]
        steps.append(node("Concat", [f"h{t}" for t in range(28)], ["states"], axis=1))
        _save(folder / "unrolled.onnx", steps, head | {"w": w, "r": r.T, "b": b, "zeros": np.zeros((1, 20))})

    folder = cached(CACHE / "quantisation/lstm.converted", fill)
    return digits(folder / "lstm.onnx", folder / "unrolled.onnx")


def _save(path: Path, nodes: list[onnx.NodeProto], constants: Arrays) -> None:
    head = [
        helper.make_node("Flatten", ["states"], ["features"], axis=0),
        helper.make_node("Gemm", ["features", "dense", "bias"], ["y"], transB=1),
    ]
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
        for n, s in (("x", [1, 28, 28]), ("y", [1, 10]))
    )
    weights = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes + head, "lstm", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


TUNED: dict[str, Callable[[], Case]] = {
    "mnist_cntk": partial(digits, CORPUS / "models/onnx/mnist_cntk.onnx"),
    "cifar10_cnn": partial(cifar, "onnx/cifar10_cnn.onnx", _normalised),
    "resnet8_float": partial(cifar, "tflite/resnet8_float.tflite", np.asarray),
    "kws_tf2onnx": partial(keywords, "onnx/kws_tf2onnx.onnx"),
    "mnist_lstm": lstm,
    "mobilenet_v3": partial(imagenet, "mobilenet_v3"),
    "efficientnet_b0": partial(imagenet, "efficientnet_b0"),
    "vit_s": partial(imagenet, "vit_s", 0.5, 0.5),
    "minilm": sentences,
}
# Nobody tunes the quantiser on these.
SET_ASIDE: dict[str, Callable[[], Case]] = {
    "kws_float_hybrid": partial(keywords, "tflite/kws_float_hybrid.tflite"),
    "vww_float": wake_words,
    "resnet18": partial(imagenet, "resnet18"),
}
