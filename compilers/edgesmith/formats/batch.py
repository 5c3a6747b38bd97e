"""Decides whether an input's first axis is a batch, where its name does not say so.

The model is imported again with that axis at 2. It is a batch if that graph does to each of the two
samples, apart from the other, what the first graph does to one.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from edgesmith.errors import EdgesmithError, ModelError, OptionError, UnsupportedError
from edgesmith.formats.ports import BATCH, Declared, ShapeProbe, ask_for_sizes, names_batch, with_batch_named
from edgesmith.ir import Graph, Node, ops
from edgesmith.ir.batch_dependence import Dependence, trace_samples
from edgesmith.options import ImportOptions

Reader = Callable[[ImportOptions], Graph]


def read_with_batch(read: Reader, options: ImportOptions) -> Graph:
    """A free first axis that is no batch must be pinned, and its port then says that it has no batch."""
    probe = ShapeProbe.of(options)
    try:
        graph = read(probe)
    except ModelError as error:
        assumed = _unpinned(_in_doubt(probe.declared), probe)
        if not assumed or isinstance(error, UnsupportedError):
            raise
        advice, details = ask_for_sizes(assumed)
        message = f"{error}\nA free first axis was taken to be 1. If that is the cause: {advice}"
        raise ModelError(message, **error.details | details) from None

    shapes = {port.name: port.source.shape for port in graph.inputs}
    declared = {name: shape for name, shape in probe.declared.items() if shapes.get(name, ())[:1] == (1,)}
    doubtful = _in_doubt(declared)
    steps = {name for name, shape in declared.items() if shape and _has_batch_elsewhere(shape)}
    steps |= {name for name, shape in declared.items() if _is_one_step(read, options, name, shape)}
    if doubtful and (reason := _why_no_batch(read, _trials(options, probe.declared), graph)):
        if assumed := _unpinned(doubtful, probe):
            advice, details = ask_for_sizes(assumed)
            raise OptionError(f"{advice}\nThe first axis is not taken for a batch: {reason}.", **details)
        steps |= set(doubtful)
    inputs = [replace(port, has_batch=False) if port.name in steps else port for port in graph.inputs]
    return replace(graph, inputs=inputs)


def _in_doubt(declared: Declared) -> Declared:
    """The inputs of several axes whose first is free, and none of which is named as a batch."""
    return {
        name: shape
        for name, shape in declared.items()
        if shape and len(shape) > 1 and not isinstance(shape[0], int) and not any(map(names_batch, shape))
    }


def _has_batch_elsewhere(shape: Collection[int | str | None]) -> bool:
    first, *rest = shape
    return not isinstance(first, int) and not names_batch(first) and any(map(names_batch, rest))


def _unpinned(doubtful: Declared, options: ShapeProbe) -> Declared:
    """Those whose first axis only has its default, with the sizes of their other axes."""
    sizes: dict[int | str | None, int] = dict(options.dims.items())
    for name, given in options.shapes.items():
        sizes |= zip(with_batch_named(options.declared.get(name) or ()), given, strict=False)
    return {
        name: [shape[0], *(sizes.get(size, size) if isinstance(size, str) else size for size in shape[1:])]
        for name, shape in doubtful.items()
        if shape and name not in options.shapes and (shape[0] or BATCH) not in sizes
    }


def _trials(options: ImportOptions, declared: Declared) -> Iterator[ImportOptions]:
    """The options with every axis that may be the batch at 2, and then with each doubtful one alone."""
    named = {name: with_batch_named(shape or ()) for name, shape in declared.items()}
    alone = [frozenset(named[name][:1]) for name in _in_doubt(declared)]
    batches = frozenset(size for shape in named.values() for size in shape if names_batch(size))
    for names in dict.fromkeys([batches.union(*alone), *alone]):
        shapes = dict(options.shapes)
        for name, given in options.shapes.items():
            if named.get(name):
                shapes[name] = [2 if size in names else n for size, n in zip(named[name], given, strict=True)]
        yield options.model_copy(update={"dims": options.dims | dict.fromkeys(names, 2), "shapes": shapes})


def _why_no_batch(read: Reader, trials: Iterator[ImportOptions], single: Graph) -> str:
    """By the first trial that the model fits. It is empty for a batch."""
    for trial in trials:
        try:
            return _difference(single, read(trial))
        except UnsupportedError as error:
            return f"at a size of 2, {str(error).rstrip('.')}"
        except EdgesmithError:
            continue
    # Exporters often leave a batch of 1 in a reshape or a first state, and then 1 is all that runs.
    return "the model stretches it to fit a constant" if _stretches(single) else ""


def _difference(single: Graph, pair: Graph) -> str:
    """How the graph for two samples differs from two runs of the graph for one."""
    if any(map(_resizes_to_one_image, pair.nodes)):
        return ""
    found = _trace(single, pair)
    if found.mixer:
        return f'node "{found.mixer.name}" combines its entries'
    for one, two in zip(single.results, pair.results, strict=False):
        if two in found.masks and (two.size != 2 * one.size or not found.keeps_order(two)):
            return f'"{two.name}" does not hold a result for each of its entries, in order'
    if not _operand_values(pair) <= _operand_values(single):
        return "the model's constants depend on its size"
    return ""


def _trace(single: Graph, pair: Graph) -> Dependence:
    axes = {}
    for one, two in zip(single.inputs, pair.inputs, strict=True):
        sizes = zip(one.tensor.shape, two.tensor.shape, strict=True)
        if grown := [axis for axis, (a, b) in enumerate(sizes) if a != b and b == 2]:
            axes[two.tensor] = grown[0]
    return trace_samples(pair, axes)


def _resizes_to_one_image(node: Node) -> bool:
    """A resize to stated sizes states the batch as well."""
    x, y = node.inputs[0], node.output
    return (
        node.op in (ops.Resample(0), ops.Gather(0))
        and x.rank >= 4
        and (x.shape[0], *y.shape) == (2, 1, *x.shape[1:])
    )


def _stretches(graph: Graph) -> bool:
    """Whether an input's values are broadcast along a constant, such as a table of positions."""
    longest = max((port.tensor.size for port in graph.inputs), default=0)
    return any(
        isinstance(node.op, ops.Binary)
        and node.output.size > max(longest, *(x.size for x in node.inputs if not x.is_constant))
        for node in graph.nodes
    )


def _operand_values(graph: Graph) -> set[bytes]:
    """The distinct values of each real constant but the weights. Positions, or a division by the size, show here."""
    nodes = (node for node in graph.nodes if not isinstance(node.op, ops.Conv | ops.Dense))
    constants = {x for node in nodes for x in node.inputs if x.is_constant and (x.is_float or x.quant)}
    return {np.unique(x.value).tobytes() for x in constants}


def _is_one_step(
    read: Reader, options: ImportOptions, name: str, shape: Collection[int | str | None] | None
) -> bool:
    """Whether an input that is fixed at [1, 1, features] is one step of a time-major recurrent layer."""
    first, *rest = shape or [None]
    if first != 1 or len(rest) != 2 or not (rest[0] == 1 or names_batch(rest[0])):
        return False
    try:
        pair = read(ShapeProbe.of(options, doubled=name))
    except EdgesmithError:
        return False
    found = trace_samples(pair, {port.tensor: 0 for port in pair.inputs if port.name == name})
    # Steps are taken one by one, so some tensor holds nothing but the second before the two meet.
    return found.mixer is not None and any(mask.size == 1 and mask.any() for mask in found.masks.values())
