"""The steps of `--weights`: find the matrices, watch their inputs, round them, rewrite their readers, and judge."""

import functools
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from edgesmith.datasets import Data
from edgesmith.errors import DataError
from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.regions import rewrite_regions
from edgesmith.ir.rewrite import Rewriter
from edgesmith.options import CompileOptions
from edgesmith.passes.packed.readers import rows_of
from edgesmith.quantize.layers import check_names, names_of
from edgesmith.quantize.packing.inputs import Inputs
from edgesmith.quantize.packing.judging import matrix_snr, output_errors
from edgesmith.quantize.packing.matrices import Matrix, find_matrices
from edgesmith.quantize.packing.moments import Moments, Observer
from edgesmith.quantize.packing.rounding import Feedback, round_by_blocks
from edgesmith.quantize.packing.watching import Watched, watch
from edgesmith.report.packing import PackedMatrix, PackingReport, WatchedInputs

log = logging.getLogger(__name__)

# The less that the watched inputs are like real ones, the less far an error is pushed onto other weights.
DAMPING: dict[WatchedInputs, float] = {
    "calibration data": 0.03,
    "built-in text": 0.03,
    "text that the model made up": 0.05,
    "random inputs": 0.5,
}
# It grows by this for each weight of a row per row watched.
SCARCITY_DAMPING = 0.1
# A table that is also a product's weights is read as it is too, where errors that cancel in the product all count.
TIED_DAMPING = 0.1
# Matrices of up to so many weights get 8 bits, as far as they hold only this share of all weights.
SMALL_MATRIX, SMALL_SHARE = 2**13, 0.08
_MOST_THREADS = 4


class _Rounded(NamedTuple):
    weights: PackedWeights
    record: PackedMatrix


def pack_weights(
    graph: Graph, options: CompileOptions, calibration: Data | None
) -> tuple[Graph, PackingReport]:
    # BLAS orders its sums by its number of threads, and the last bit of a moment changes how weights round.
    with threadpool_limits(1, "blas"):
        return _pack(graph, options, calibration)


def _pack(graph: Graph, options: CompileOptions, calibration: Data | None) -> tuple[Graph, PackingReport]:
    assert options.weights
    check_names(graph, options.keep_float)
    matrices, left = find_matrices(graph, options.keep_float)
    inputs, observer = Inputs(graph), Observer(matrices)
    notes = [f"Weights stay float for {reason}: {size:,} bytes." for reason, size in left.items()]
    watched = Watched("random inputs")
    try:
        if matrices:
            log.info("Watching the inputs of %d matrices", len(matrices))
            watched = watch(inputs, observer, calibration, options.data_options)
        else:
            notes.append("--weights finds no float weights that it can pack.")
    except DataError as error:
        if calibration is not None:
            raise
        notes.append(
            f"The model fails on made-up inputs, so rounding errors may not cancel. Add --calibration. {error}"
        )
    log.info("Rounding the weights")
    bits, small = int(options.weights.removeprefix("int")), _small_ones(matrices)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        groups = sorted(observer.groups, key=lambda group: -sum(each.tensor.size for each in group[0]))
        widths = [8 if small.issuperset(group) else bits for group, _ in groups]
        parts = pool.map(
            lambda group, width: _round_group(group[0], group[1], width, watched.origin), groups, widths
        )
        rounded = {tensor: each for part in parts for tensor, each in part.items()}
    readers = {node.output: rounded[matrix.tensor].weights for matrix in matrices for node in matrix.readers}
    packed = _with_packed_readers(replace(graph, notes=[*graph.notes, *notes]), readers)
    outputs, divergence = output_errors(packed, inputs, watched)
    records = [rounded[matrix.tensor].record for matrix in matrices]
    return packed, PackingReport(
        weights=options.weights,
        float_bytes=sum(matrix.tensor.nbytes for matrix in matrices),
        packed_bytes=sum(each.bytes for each in records),
        inputs=watched.origin,
        runs=watched.runs,
        judged_runs=len(watched.held_out),
        matrices=sorted(records, key=lambda each: float("inf") if each.snr_db is None else each.snr_db),
        outputs=outputs,
        divergence=divergence,
    )


def _small_ones(matrices: list[Matrix]) -> set[Matrix]:
    """Such as a CNN's first layers, which err the most in 4 bits and save the least."""
    room, found = SMALL_SHARE * sum(each.tensor.size for each in matrices), set()
    for each in sorted(matrices, key=lambda each: each.tensor.size):
        if each.tensor.size <= min(room, SMALL_MATRIX):
            room -= each.tensor.size
            found.add(each)
    return found


def _round_group(
    matrices: list[Matrix], moments: Moments, bits: int, origin: WatchedInputs
) -> dict[Tensor, _Rounded]:
    damping = max(DAMPING[origin], TIED_DAMPING * bool(matrices[0].lookups))
    found = (
        Feedback.of(part, sums, damping + SCARCITY_DAMPING * len(sums) / moments.count)
        for part, sums in zip(moments.parts, moments.take(), strict=False)
    )
    feedback = list(filter(None, found))
    # Together, since each column takes a step of Python.
    stacked = np.concatenate([each.rows for each in matrices]) if matrices[1:] else matrices[0].rows
    whole, first, rounded = round_by_blocks(stacked, bits, feedback), 0, {}
    for matrix in matrices:
        weights, node = whole.rows(slice(first, first := first + len(matrix.rows))), matrix.readers[0]
        record = PackedMatrix(
            name=node.name,
            sources=list(dict.fromkeys(name for each in matrix.readers for name in names_of(each))),
            shape=list(weights.shape),
            encoding=str(weights.encoding),
            bytes=weights.nbytes,
            tied=bool(matrix.products and matrix.lookups),
            snr_db=matrix_snr(matrix.rows, weights, feedback),
        )
        rounded[matrix.tensor] = _Rounded(weights, record)
    return rounded


def _with_packed_readers(graph: Graph, readers: dict[Tensor, PackedWeights]) -> Graph:
    """`readers` has the weights by each reader's output."""
    b = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        if not (weights := readers.get(node.output)):
            return None
        if isinstance(node.op, ops.Gather):
            return b.packed_gather(b[node.inputs[1]], weights, node.output.name)
        rows = rows_of(b, node, b[node.inputs[0]])
        return b.packed_dense(rows, weights, b[node.inputs[2]], Activations.BLOCKS, name=node.output.name)

    return rewrite_regions(b.run(rule), functools.partial(_with_packed_readers, readers=readers))
