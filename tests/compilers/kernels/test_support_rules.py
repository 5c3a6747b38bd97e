"""One rule gives the message, the Support view and the operator table, on every target."""

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import OptionError, UnsupportedError
from edgesmith.ir import Window, ops
from edgesmith.kernels.rules import first_refusal, rule
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.runtime.protocol import Counts
from edgesmith.targets import get_target
from edgesmith.targets.options import parse_options
from edgesmith.targets.survey import survey
from tests.support.layers import Layers

TARGETS = {"cpu": "portable", "dsp": "v66", "opencl": "mobile", "nnapi": "api27", "tta": "tta16"}


def surveyed(model, target, **options):
    options = parse_options(target, {"hardware": TARGETS[target], **options})
    return get_target(target).survey(model.graph, options)


def pool(dtype, shape, window):
    b = Layers(0, dtype)
    return b.model(b.add(ops.MaxPool(window), b.feed(*shape)))


def test_a_refusal_has_the_value_and_the_wording_of_the_first_broken_rule():
    @rule(advice="Use a pool.")
    def small_stride(stride):
        """strides of 1
        to 4."""
        return f"stride {stride}" if stride > 4 else None

    @rule()
    def assumes_a_small_stride(stride):
        assert stride <= 4

    rules = (small_stride, assumes_a_small_stride)
    assert first_refusal(rules, 4, "this target") is None
    refusal = first_refusal(rules, 5, "this target")
    assert refusal.found == "stride 5"
    assert refusal.reason == "Stride 5: this target takes strides of 1 to 4. Use a pool."


@pytest.mark.parametrize("target", TARGETS)
def test_the_survey_gives_the_value_and_a_rule_of_the_table(target):
    """Two channels are too few for vectors. The cpu target has no kernel for pools."""
    b, shape, window = Layers(0, "int8"), (1, 4, 4, 4, 2), Window.of((2, 2, 2))
    model = b.model(b.conv(b.feed(*shape), 2, window)) if target == "cpu" else pool("int8", shape, window)
    (node,) = surveyed(model, target)
    (table, *_) = get_target(target).support_tables()
    *_, row = (row for row in table.rows if type(model.graph.nodes[0].op) in row.heads)
    assert (node.status, node.kind) == ("host" if table.fallback == "host" else "plain", "constraint")
    assert node.reason.startswith(("A 3-D window: ", "Window 2x2x2: "))
    assert any(f" takes {each.wording}." in node.reason for each in row.rules)


def test_the_survey_counts_vectorised_loops_as_accelerated():
    (node,) = surveyed(pool("int8", (1, 4, 4, 4, 64), Window.of((2, 2, 2))), "dsp")
    assert (node.status, node.kernel) == ("accelerated", "hvx int8 vectors")


@pytest.mark.parametrize(("target", "hardware"), [("dsp", "v66"), ("opencl", "cpu")])
def test_the_survey_names_the_vectors_of_the_build_and_counts_nodes_without_macs(target, hardware):
    b = Layers(0, "int32")
    x = b.input("x", (4, 256), np.int32)
    model = b.model(b.binary("add", x, x), b.unary("neg", b.input("wide", (4, 256), np.int64)))
    found = survey(model.graph, target, parse_options(target, {"hardware": hardware}))
    wide, scalar = found.nodes
    assert (wide.status, scalar.status, found.accelerated_share) == ("accelerated", "plain", 0.5)
    assert scalar.reason.startswith("There is no tuned kernel for Neg. It is scalar, since ")
    assert "has no vectors of int64." in scalar.reason
    steps = edgesmith.compile(model, target, hardware=hardware).report.steps
    assert {step.kernel for step in steps} == {wide.kernel, scalar.kernel}


def test_a_node_that_shares_a_kernel_is_not_given_the_others_reason(corpus, cases):
    def reason(path, op):
        graph = run_passes(edgesmith.load(path).graph, CANONICAL)
        pairs = zip(graph.nodes, survey(graph, "dsp").nodes, strict=True)
        return next(support.reason for node, support in pairs if isinstance(node.op, op))

    fused = reason(corpus / "models" / "onnx" / "micro_kws_qdq.onnx", ops.Dequantize)
    assert fused == 'It is fused onto QuantAdd "Add__25", which runs as plain loops.'
    assert reason(cases / "modern" / "resize_front.onnx", ops.Cast).startswith("It is merged into Resample")


def test_the_opencl_survey_agrees_with_the_build_and_gives_each_node_its_own_reason():
    b = Layers(0, "float32")
    x = b.feed(1, 64, 64, 64)
    narrow, wide = (b.add(ops.MaxPool(Window.of((1, width))), x) for width in (3, 16))
    model = b.model(b.unary("exp", narrow), b.unary("erf", wide))
    refusal = "16 columns: the window kernel takes windows of at most 15 columns."
    assert [(node.status, node.kernel, node.reason) for node in surveyed(model, "opencl")] == [
        ("accelerated", "window", ""),
        ("plain", "loops", refusal),
        ("accelerated", "window", f"It is fused onto {model.graph.nodes[0]}."),
        ("plain", "loops", "There is no tuned kernel for Erf."),
    ]
    report = edgesmith.compile(model, target="opencl", hardware="mobile", scheduling=False).report
    assert {(step.kernel, step.reason) for step in report.steps} == {("window", ""), ("loops", refusal)}
    assert {node.reason for node in surveyed(model, "opencl", optimize=False)} == {
        "Tuned kernels are turned off."
    }


def test_the_tta_advises_what_would_take_the_node():
    window = Window.of((2, 2))
    (node,) = surveyed(pool("float32", (1, 4, 4, 8), window), "tta")
    assert node.reason == "Float32 data: the TTA takes no floats."
    machine = {"base": "tta16", "data_bits": 8}
    (node,) = surveyed(pool("int16", (1, 4, 4, 8), window), "tta", hardware=machine)
    assert node.reason.startswith("Int16 data: ") and node.reason.endswith(
        "data_bits = 16 would take the node."
    )


def test_errors_name_the_value():
    model = pool("int8", (1, 9, 9, 8), Window.of((2, 2), None, (3, 3)))
    with pytest.raises(
        OptionError, match="Window 2x2, dilation 3x3: for MaxPool, this target takes windows without"
    ):
        edgesmith.compile(model, target="nnapi", pins={model.graph.nodes[0].name: "nnapi"})
    b = Layers(0, "int8")
    model = b.model(b.add(ops.Reduce("max", (1, 3)), b.feed(1, 4, 4, 40)))
    with pytest.raises(UnsupportedError, match="Axes 1, 3: the reduction kernel takes a maximum or"):
        edgesmith.compile(model, target="dsp", loadable=True)


@pytest.mark.parametrize(("hvx_instructions", "warns"), [(0, True), (2**23, False)])
def test_dsp_tells_a_long_scalar_step_by_its_counters(hvx_instructions, warns):
    target = get_target("dsp")
    report = edgesmith.compile(pool("int8", (1, 4, 4, 8), Window.of((2, 2))), target="dsp").report
    report.steps[0].macs = 2**30
    taken = np.array([[10**7, 10**7, hvx_instructions]])
    run = target.run_report(report, target.hardware(None), Counts(np.zeros(3), taken[0], taken), 1, 1)
    assert ("may be too low" in run.method) == warns
