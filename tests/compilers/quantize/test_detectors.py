"""Quantises a detector whole: its layers become integer, and it finds the same boxes."""

import numpy as np
import pytest

import edgesmith
from edgesmith.ir import Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.ops.selection import intersection_over_union
from tests.support.layers import Layers

CLASSES = 20


def heads(b):
    """Offsets and scores at two scales. A few scores in a thousand pass 0.3."""

    def conv(x, channels, size=1, stride=1, gain=1.0, bias=0.0):
        weights = b.random.normal(
            0, gain / np.sqrt(size**2 * x.shape[-1]), (channels, size, size, x.shape[-1])
        )
        op = ops.Conv(Window.of((size, size), (stride, stride)))
        return b.add(op, x, b.constant(weights), b.constant(np.full(channels, bias)))

    fine = b.clamp(conv(b.feed(1, 33, 33, 3), 16, 3, 2, 1.4), 0)
    maps = [fine, b.clamp(conv(fine, 16, 2, 2, 1.4), 0)]
    offsets = b.concat([b.reshape(conv(x, 4), (-1, 4)) for x in maps], 0)
    logits = b.concat([b.reshape(conv(x, CLASSES, bias=-4.0), (-1, CLASSES)) for x in maps], 0)
    centres = np.vstack([(np.argwhere(np.ones(x.shape[1:3])) + 0.5) / x.shape[1] for x in maps])
    return offsets, b.unary("sigmoid", logits), b.constant(np.hstack([centres, np.full_like(centres, 0.1)]))


def with_detect_boxes():
    b = Layers(0, "float32")
    return b.model(*b.add_outputs(ops.DetectBoxes(CLASSES, 40, 0.3, 0.5, (10, 10, 5, 5)), *heads(b)))


def with_suppression():
    """Its boxes are in pixels, and are joined to the scores on their way, as in a YOLO export."""
    b = Layers(0, "float32")
    offsets, scores, anchors = heads(b)
    joined = b.concat(
        [b.binary("mul", b.binary("add", b.binary("mul", offsets, 0.01), anchors), 640), scores], 1
    )
    boxes, scores = b.slice(joined, {1: slice(4)}), b.slice(joined, {1: slice(4, None)})
    best = b.reduce("max", scores, [1], keep=False)
    limits = b.constant(40), b.constant(0.5), b.constant(0.3)
    given = b.reshape(boxes, (1, -1, 4)), b.reshape(best, (1, 1, -1))
    rows, count = b.add_outputs(ops.NonMaxSuppression(40, centred=True), *given, *limits)
    chosen = b.reshape(b.slice(rows, {1: slice(2, 3)}), [-1])
    centres, sizes = (b.slice(boxes, {1: cut}) for cut in (slice(2), slice(2, 4)))
    corners = b.concat([b.binary(side, centres, b.binary("mul", sizes, 0.5)) for side in ("sub", "add")], 1)
    kinds = b.reshape(b.add(ops.ArgReduce("max", 1), scores), [-1])
    return b.model(*(b.add(ops.Gather(0), x, chosen) for x in (corners, kinds, best)), count)


@pytest.mark.parametrize("build", [with_detect_boxes, with_suppression])
def test_the_confident_detections_survive(build):
    model, images = build(), np.float32(np.random.default_rng(1).normal(size=(12, 1, 33, 33, 3)))
    bundle = edgesmith.compile(model, quantize="int8", calibration={"in0": images})
    assert bundle.report.memory.weights_bytes < 0.7 * edgesmith.compile(model).report.memory.weights_bytes
    assert bundle.report.fidelity.verdict != "far"
    confident = 0
    for image in images:
        boxes, kinds, scores, count = bundle.run({"in0": image}).values()
        *wanted, expected = interpret(model.graph, {"in0": image}).values()
        assert abs(count - expected) <= 3
        for box, kind, score in zip(*(y[:expected] for y in wanted), strict=True):
            if score > 0.4:
                with np.errstate(all="ignore"):
                    overlaps = intersection_over_union(box, boxes[:count])
                at, confident = overlaps.argmax(), confident + 1
                assert overlaps[at] > 0.9 and kinds[at] == kind and abs(scores[at] - score) < 0.03
    assert confident > 20


def test_detect_boxes_reads_the_integer_scores():
    images = np.float32(np.random.default_rng(1).normal(size=(4, 1, 33, 33, 3)))
    report = edgesmith.compile(with_detect_boxes(), quantize="int8", calibration={"in0": images}).report
    assert "Dequantize" not in {node.op for node in report.graph.nodes}
