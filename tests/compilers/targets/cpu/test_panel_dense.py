"""Products and gathers on panels, against the interpreter."""

import itertools

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import EdgesmithError
from edgesmith.ir import ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from edgesmith.targets.cpu.hardware import host_runs
from edgesmith.targets.cpu.kernels.panel_dense.bounded import spill
from tests.support.layers import Layers, check, random_inputs
from tests.support.marks import with_long
from tests.support.native import shell
from tests.support.onnx_net import Net
from tests.support.packed import random_weights
from tests.support.ranged_nets import check_sizes
from tests.support.x86 import check_on_any_processor

needs_vectors = pytest.mark.skipif(not host_runs("x86-64-v3"), reason="needs AVX2")
LONG = ["x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "aarch64", "aarch64-dotprod"]
HARDWARE = ["x86-64-v3", "aarch64-i8mm", *LONG]
# Depth, bits, block, zero points, float16 scales
FORMS = [
    (64, 4, 32, None, True),
    (37, 4, 16, "codes", False),
    (150, 8, 150, "codes", False),
    (40, 8, 12, "floats", True),
    (140, 4, 140, None, True),
    (64, 8, 32, None, True),
    (200, 4, 128, "floats", True),
]


def trained_bytes(random, rows, depth, spread=17):
    """Mostly small, with the extremes side by side in the first row."""
    codes = np.clip(random.normal(120, spread, (rows, depth)).round(), 0, 255)
    codes[0, :8] = [255] * 4 + [0] * 4
    return PackedWeights.of(codes, 8, depth, random.uniform(1e-3, 2e-3, (rows, 1)), np.array(120))


def product(b, rows, weights, activations):
    given = [b.constant([0.02, -7])] * (activations == Activations.GIVEN)
    bias = b.pick(None, b.constant(b.random.normal(size=weights.shape[0])))
    y = b.packed_dense(b.feed(*rows, weights.shape[1]), weights, bias, activations, given)
    return b.pick(lambda: y, lambda: b.clamp(y, -0.5), lambda: b.sum(y, b.feed(*y.shape)))()


def check_products(hardware, cases, **options):
    b, outputs = Layers(0, "float32"), []
    ids = b.input("ids", (2, 3), np.int64)
    for at, (form, activations, rows) in enumerate(cases):
        channels = (70, 3, 32)[at % 3]
        weights = random_weights(b.random, channels, *form) if form else trained_bytes(b.random, 70, 254)
        outputs += [product(b, rows, weights, activations), b.packed_gather(ids, weights)]
    model = b.model(*outputs)
    inputs = random_inputs(model) | {"ids": np.array([[0, 2, -1], [1, -3, -2]])}
    kernels = [
        step.kernel for step in check_on_any_processor(model, hardware, inputs, **options).report.steps
    ]
    assert sum(kernel.count("panels") for kernel in kernels) == len(outputs)
    return kernels


@pytest.mark.parametrize("hardware", with_long(HARDWARE, LONG))
def test_each_encoding_matches_the_interpreter(hardware):
    kinds = [Activations(kind) for kind in ("blocks", "float", "row_ranges", "rows", "float", "given")]
    rows = [(1, 7), (2,), (3,), (1,), (1,), (3,)]
    kernels = check_products(hardware, zip([*FORMS[:5], None], kinds, rows, strict=True))
    assert any("bounded" in kernel for kernel in kernels) == (hardware in ("x86-64-v3", "x86-64-v4"))


@pytest.mark.long
@pytest.mark.parametrize("hardware", HARDWARE)
@pytest.mark.parametrize("activations", Activations)
def test_each_encoding_with_each_kind_of_activation(hardware, activations):
    rows = itertools.cycle([(1, 9), (2, 17), (1,), (3, 2), (11,)])
    check_products(hardware, [(form, activations, next(rows)) for form in [*FORMS, None]], threads=2)


@needs_vectors
def test_threads_share_one_row_by_channels_and_many_by_rows():
    b = Layers(1, "float32")
    weights = random_weights(b.random, 1003, 256)
    outputs = [product(b, (rows,), weights, Activations.BLOCKS) for rows in (1, 50)]
    report = check(b.model(*outputs), threads=3).report
    assert all("divides its work among 3 cores" in step.reason for step in report.steps)
    assert report.memory.weights_bytes < 1.1 * weights.nbytes


@needs_vectors
def test_a_nan_reaches_its_own_row_alone_and_a_row_of_zeros_gives_the_bias():
    b = Layers(2, "float32")
    x, weights = b.feed(3, 64), random_weights(b.random, 16, 64)
    model = b.model(
        *(b.packed_dense(x, weights, activations=Activations(k)) for k in ("blocks", "row_ranges"))
    )
    values = np.array([[1], [0], [2]], np.float32) * np.ones(64, np.float32)
    values[2, 40] = np.nan
    for y in edgesmith.compile(model).run({"in0": values}).values():
        assert np.isfinite(y[0]).all()
        assert not y[1].any()
        assert np.isnan(y[2]).all()


@pytest.mark.parametrize("hardware", with_long(HARDWARE, HARDWARE[1:]))
@pytest.mark.parametrize("stored", [np.float16, np.float32])
def test_a_tied_float_embedding_is_stored_once_in_its_least_exact_type(hardware, stored):
    b = Layers(3, "float32")
    values = b.random.normal(size=(203, 50)).astype(stored)
    table, ids = b.constant(values.astype(np.float32)), b.input("ids", (1, 7), np.int32)
    x = b.add(ops.Gather(0), table, ids)
    model = b.model(x, b.add(ops.Dense(), x, table, b.constant(np.zeros(203))))
    inputs = {"ids": np.array([[0, 202, 200, -1, 195, 8, 77]], np.int32)}
    bundle = check_on_any_processor(model, hardware, inputs)
    assert bundle.report.memory.weights_bytes < 1.05 * values.nbytes
    if host_runs(hardware):
        with pytest.raises(EdgesmithError, match="index"):
            bundle.run({"ids": np.full((1, 7), 203, np.int32)})


@pytest.mark.parametrize("run", [1, 2, 8])
def test_spilling_keeps_every_weight_and_no_int16_sum_can_overflow(run):
    words = np.random.default_rng(0).integers(-255, 256, (3, 16, 8, 4)).astype(np.int16)
    kept, tables = spill(words, run)
    spilled = tables["spills"][:-1].view(np.int8).reshape(-1, 1, 8, 2, 2)
    for runs in (kept.reshape(-1, run, 8, 2, 2), spilled):
        assert (255 * np.maximum(runs, 0).sum(axis=(1, 4))).max() < 2**15
        assert (255 * np.minimum(runs, 0).sum(axis=(1, 4))).min() >= -(2**15)
    panels = np.repeat(np.arange(3), np.diff(tables["starts"]))
    np.add.at(kept, (panels, tables["places"][:-1] // 4), spilled.reshape(-1, 8, 4))
    assert np.array_equal(kept, words)


@needs_vectors
def test_a_large_tied_embedding_stays_on_its_panels():
    """Its product has one row and 8 MiB of weights, which the kernel that skips zeros would store again."""
    b = Layers(4, "float32")
    table = b.constant(b.random.normal(size=(2**14, 128)).astype(np.float16).astype(np.float32))
    x = b.add(ops.Gather(0), table, b.input("ids", (1, 1), np.int32))
    report = edgesmith.compile(b.model(b.add(ops.Dense(), x, table, b.constant(np.zeros(2**14))))).report
    assert report.memory.weights_bytes < 0.55 * table.nbytes


SHARED_STEPS = """
#include <stdio.h>
#include "model_net.h"
static _Alignas(MODEL_ARENA_ALIGNMENT) unsigned char arena[MODEL_ARENA_BYTES];
int main(void) {
    for (int rows = 1; rows <= 2; rows++) {
        model_set_sizes(arena, rows);
        for (int step = 0; step < MODEL_STEPS; step++) printf("%d", model_is_shared(arena, step));
    }
}
"""


@needs_vectors
def test_a_ranged_product_takes_any_rows_and_one_row_wakes_threads_for_it_alone(tmp_path):
    net = Net(tmp_path)
    x = net.input(1, 2, 64, declared=[1, "tokens", 64])
    net.out("Softmax", net.op("MatMul", x, net.normal(64, 1001) / np.float32(8)))
    hardware = {"name": "unpaired", "level": "x86-64-v3"}
    bundle = edgesmith.compile(net.load(dims={"tokens": "1..70"}), hardware=hardware, threads=2, name="model")
    assert ["panels" in step.kernel for step in bundle.report.steps] == [True, False, False]
    sizes = [{"tokens": rows} for rows in (1, 2, 5, 7, 13, 33, 70)]
    check_sizes(net, [lambda given: bundle.measure(given, 1).outputs], sizes)
    bundle.save(folder := tmp_path / "bundle")
    (folder / "main.c").write_text(SHARED_STEPS)
    shell("cc", "-march=x86-64-v3", "main.c", "model_net.c", "model_weights.c", "-lm", folder=folder)
    assert shell("./a.out", folder=folder) == "100" + "110"
