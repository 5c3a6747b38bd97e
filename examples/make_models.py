"""Makes the example models that ship in the wheel.

    python examples/make_models.py

The shape classifier is trained here, on pictures that this script draws, so no outside data is in it.
"""

import itertools
from pathlib import Path

import numpy as np

import edgesmith
from edgesmith import examples
from edgesmith.ir import Array, Builder, Graph, Port, Tensor, Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.quantize import quantise

SIDE = 24
CLASSES = ("disc", "ring", "square", "cross")
WINDOW = Window.of((3, 3), (2, 2), before=(1, 1), after=(1, 1))
WIDTHS = (1, 16, 32, 32)


def draw_shapes(count: int, seed: int) -> tuple[Array, Array]:
    """Noisy grey pictures of one shape each, anywhere and at any angle, and their classes."""
    random = np.random.default_rng(seed)
    labels = random.integers(len(CLASSES), size=count)
    row, column, radius, angle = random.uniform((8, 8, 5, 0), (16, 16, 8, np.pi), (count, 1, 1, 4)).transpose(
        3, 0, 1, 2
    )
    down, across = np.arange(SIDE)[:, None] - row, np.arange(SIDE) - column
    u = np.abs(down * np.cos(angle) + across * np.sin(angle)) / radius
    v = np.abs(across * np.cos(angle) - down * np.sin(angle)) / radius
    distance, box = np.hypot(u, v), np.maximum(u, v)
    masks = [
        distance < 1,
        abs(distance - 0.8) < 0.2,
        abs(box - 0.7) < 0.15,
        (box < 1) & (np.minimum(u, v) < 0.25),
    ]
    pictures = np.choose(labels[:, None, None], masks) * random.uniform(0.5, 1, (count, 1, 1))
    return (pictures + random.normal(0, 0.08, pictures.shape))[..., None].astype(np.float32), labels


def gradients(parameters: list[Array], x: Array, labels: Array) -> list[Array]:
    """Of the cross-entropy, for strided convolutions with ReLU, a mean, and a dense layer."""
    tape = []
    for weights, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        columns = np.concatenate([seen for _, seen in WINDOW.slide(x, 0)], axis=-1)
        shape, x = x.shape, np.maximum(columns @ weights.T + bias, 0)
        tape.append((shape, columns, weights, x > 0))
    features = x.mean((1, 2))
    logits = features @ parameters[-2].T + parameters[-1]
    powers = np.exp(logits - logits.max(1, keepdims=True))
    error = (powers / powers.sum(1, keepdims=True) - np.eye(len(CLASSES))[labels]) / len(x)
    found = [error.T @ features, error.sum(0)]
    error = (error @ parameters[-2])[:, None, None] / (x.shape[1] * x.shape[2])
    for shape, columns, weights, active in reversed(tape):
        error = error * active
        found[:0] = [np.tensordot(error, columns, [(0, 1, 2)] * 2), error.sum((0, 1, 2))]
        padded = np.zeros((shape[0], shape[1] + 2, shape[2] + 2, shape[3]))
        for tap, part in enumerate(np.split(error @ weights, WINDOW.taps, axis=-1)):
            padded[:, tap // 3 : tap // 3 + shape[1] : 2, tap % 3 : tap % 3 + shape[2] : 2] += part
        error = padded[:, 1:-1, 1:-1]
    return found


def train(steps: int = 2000) -> list[Array]:
    """Adam, on fresh pictures at every step."""
    random = np.random.default_rng(0)
    sizes = [*((out, 9 * inner) for inner, out in itertools.pairwise(WIDTHS)), (len(CLASSES), WIDTHS[-1])]
    parameters = [
        part for size in sizes for part in (random.normal(0, (2 / size[1]) ** 0.5, size), np.zeros(size[0]))
    ]
    means, squares = [np.zeros_like(p) for p in parameters], [np.zeros_like(p) for p in parameters]
    for step in range(steps):
        rate = 0.006 * min((step + 1) / 100, 1 - step / steps)
        for at, gradient in enumerate(gradients(parameters, *draw_shapes(32, seed=1000 + step))):
            means[at] += 0.1 * (gradient - means[at])
            squares[at] += 0.01 * (gradient**2 - squares[at])
            parameters[at] -= rate * means[at] / (np.sqrt(squares[at]) + 1e-8)
    return parameters


def classify(b: Builder, x: Tensor, weights: Array, bias: Array) -> Graph:
    with b.source("pool"):
        x = b.reduce("mean", x, (1, 2), keep=False)
    with b.source("classifier"):
        x = b.add(ops.Dense(), x, b.constant(weights), b.constant(bias))
    with b.source("softmax"):
        return b.finish([Port.of("probabilities", b.add(ops.Softmax(), x))])


def shape_classifier(parameters: list[Array]) -> Graph:
    b = Builder()
    x = b.input("picture", (1, SIDE, SIDE, 1), np.float32)
    for at, (weights, bias) in enumerate(zip(parameters[:-2:2], parameters[1:-2:2], strict=True)):
        with b.source(f"conv{at + 1}"):
            filters = b.constant(weights.reshape(len(weights), 3, 3, -1))
            x = b.clamp(b.add(ops.Conv(WINDOW), x, filters, b.constant(bias)), 0)
    return classify(b, x, *parameters[-2:])


def residual_network() -> Graph:
    b, random = Builder(), np.random.default_rng(0)

    def conv(name: str, x: Tensor, channels: int, size: int, stride: int = 1, groups: int = 1) -> Tensor:
        shape = (channels, size, size, x.shape[-1] // groups)
        weights = b.constant(random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape))
        window = Window.of((size, size), (stride, stride)).padded_same(x.shape[1:3])
        with b.source(name):
            y = b.add(ops.Conv(window, groups), x, weights, b.constant(np.zeros(channels)))
            return y if name.endswith("project") else b.clamp(y, 0, 6)

    x = conv("stem", b.input("image", (1, 64, 64, 3), np.float32), 16, 3, 2)
    for at, (channels, stride) in enumerate([(16, 1), (32, 2), (32, 1)], 1):
        wide = 4 * x.shape[-1]
        y = conv(f"block{at}/depthwise", conv(f"block{at}/expand", x, wide, 1), wide, 3, stride, wide)
        y = conv(f"block{at}/project", y, channels, 1)
        with b.source(f"block{at}/add"):
            x = b.binary("add", x, y) if y.shape == x.shape else y
    return classify(b, x, random.normal(0, 0.1, (10, x.shape[-1])), np.zeros(10))


def save(name: str, graph: Graph, calibration: Array | None = None) -> None:
    if calibration is not None:
        graph, _ = quantise(graph, calibration, CompileOptions(quantize="int8"))
    edgesmith.convert(
        edgesmith.Model(name, "ir", graph), Path(examples.__file__).with_name(f"{name}.onnx"), force=True
    )


def main() -> None:
    shapes = shape_classifier(train())
    pictures, labels = draw_shapes(500, seed=1)
    guesses = [interpret(shapes, {"picture": picture})["probabilities"].argmax() for picture in pictures]
    print(f"The shape classifier gets {np.mean(guesses == labels):.1%} of 500 new pictures right.")
    save("shapes_float", shapes)
    save("shapes_int8", shapes, draw_shapes(200, seed=2)[0])
    save("residual_int8", residual_network(), np.random.default_rng(0).random((16, 64, 64, 3), np.float32))


if __name__ == "__main__":
    main()
