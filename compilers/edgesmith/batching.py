"""Runs a bundle on more samples than memory should hold. The arrays lie in temporary files."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise

from edgesmith.arrays import ArraySpool, read_item
from edgesmith.bundle import Bundle
from edgesmith.bundle.bundle import RunResult
from edgesmith.bundle.ports import array_name, as_tensor
from edgesmith.datasets import Samples
from edgesmith.ir import Array
from edgesmith.metrics.batch import Arrays
from edgesmith.metrics.scoring import runs_at_once


def spooled(samples: Samples) -> dict[str, Array]:
    """Like `samples.stacked()`."""
    if samples.conventions.ranges:
        return samples.stacked()
    return _joined({name: array[None] for name, array in run.items()} for run in samples)


def measure_in_batches(
    bundle: Bundle, inputs: Arrays, repeat: int | None = None, *, consecutive: bool = False
) -> RunResult:
    """Like `bundle.measure`."""
    ports = bundle.report.inputs
    if bundle.report.ranges:
        return bundle.measure(inputs, repeat, consecutive=consecutive)
    names = {x.source.name: array_name(as_tensor(x.source), inputs, len(ports) == 1) for x in ports}
    count = _sample_count(bundle, [inputs[name] for name in names.values()])
    # A batch of one would be taken for a lone sample, which has other axes and keeps its state.
    batches = count // max(runs_at_once(ports, bundle.report.outputs), 2)
    if batches < 2:
        return bundle.measure(inputs, repeat, consecutive=consecutive)
    parts = (
        {port: read_item(inputs[name], slice(start, stop)) for port, name in names.items()}
        for start, stop in pairwise(at * count // batches for at in range(batches + 1))
    )
    first = bundle.measure(next(parts), repeat, consecutive=consecutive)
    rest = (bundle.run(part, consecutive=consecutive) for part in parts)
    return RunResult(_joined(chain([first.outputs], rest)), first.report)


def _sample_count(bundle: Bundle, arrays: list[Array]) -> int:
    """0 unless each array's first axis plainly counts the same samples."""
    counts = set()
    for port, array in zip(bundle.report.inputs, arrays, strict=True):
        shape, rest = port.source.shape, list(array.shape[1:])
        along_batch = len(shape) > 1 and [1, *rest] == shape and port.has_batch and not port.frames
        counts.add(len(array) if array.ndim and (rest == shape or along_batch) else 0)
    return counts.pop() if len(counts) == 1 else 0


def _joined(parts: Iterable[Arrays]) -> dict[str, Array]:
    spools: dict[str, ArraySpool] = defaultdict(ArraySpool)
    for part in parts:
        for name, array in part.items():
            spools[name].append(array)
    return {name: spool.array() for name, spool in spools.items()}
