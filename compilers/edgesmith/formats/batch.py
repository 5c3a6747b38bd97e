"""Decides whether a free axis that defaults to 1 is a batch.

The model is imported again with that axis longer. It is a batch if that graph does to each entry, apart from
the others, what the first graph does to one. The first probe has 2 entries, which is cheap for any model.
The second has many, to show what acts only at a distance, such as a slice of the last hundred steps.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from edgesmith.errors import EdgesmithError, ModelError, OptionError, UnsupportedError
from edgesmith.formats.dimensions import Declared, Dimension, free_names, terms_of
from edgesmith.formats.ports import (
    ShapeProbe,
    ask_for_sizes,
    with_batch_named,
)
from edgesmith.ir import Array, Graph, Node, Port, ops
from edgesmith.ir.batch_dependence import Dependence, trace_entries
from edgesmith.ir.ranges import BATCH, says_batch, suggests_batch
from edgesmith.ir.unbroadcast import unbroadcast
from edgesmith.limits import limits
from edgesmith.options import ImportOptions

Reader = Callable[[ImportOptions], Graph]
Names = frozenset[Dimension]

# The second probe's size lies between these, as the tensor limit and the budget allow.
SHORTEST_PROBE, LONGEST_PROBE = 3, 2**17 + 1
# In elements of masks, which are traced at some hundred million a second.
_PROBE_BUDGET = 2**22
# In the same unit: importing one more node, and folding one more element of a constant.
_NODE_COST, _CONSTANT_COST = 2**14, 4


def read_with_batch(read: Reader, options: ImportOptions) -> Graph:
    """An axis that is no batch must be pinned, unless its name says "batch". Then its port's `has_batch` is false."""
    probe = ShapeProbe.of(options)
    try:
        graph = read(probe)
    except ModelError as error:
        assumed = _unpinned(_first_names(probe.declared), probe)
        if not assumed or isinstance(error, UnsupportedError):
            raise
        advice, details = ask_for_sizes(assumed)
        message = f"{error}\nA free first axis was taken to be 1. If that is the cause: {advice}"
        raise ModelError(message, **error.details | details) from None

    steps = _steps_at_bounds(read, probe, graph) if graph.ranges else _steps(read, options, probe, graph)
    inputs = [replace(port, has_batch=False) if port.name in steps else port for port in graph.inputs]
    return replace(graph, inputs=[_with_dimensions(port, probe.declared) for port in inputs])


def _steps_at_bounds(read: Reader, probe: ShapeProbe, graph: Graph) -> set[str]:
    """A ranged model is judged with each range pinned at its bound."""
    free, ranged = free_names(probe.declared), {each.name for each in graph.ranges}
    # Nothing asks a decoder for a batch, and further imports of one take long.
    if probe.state and all(map(says_batch, _first_names(probe.declared) - ranged)):
        return set(probe.declared)
    dims = {name: size for name, size in probe.dims.items() if not terms_of(name, free)}
    dims |= {each.name: each.high for each in graph.ranges if not each.parts}
    pinned = ShapeProbe.of(probe.model_copy(update={"dims": dims, "state": {}}))
    try:
        fixed = read(pinned)
    except EdgesmithError:  # as where the range of a sum keeps its terms from all being at their bounds
        return set(probe.declared)
    return _steps(read, pinned, pinned, fixed)


def _steps(read: Reader, options: ImportOptions, probe: ShapeProbe, graph: Graph) -> set[str]:
    """The inputs whose first axis is no batch."""
    shapes = {port.name: port.source.shape for port in graph.inputs}
    declared = {name: shape for name, shape in probe.declared.items() if shapes.get(name, ())[:1] == (1,)}
    steps = {name for name, shape in declared.items() if shape and _has_batch_elsewhere(shape)}
    steps |= {name for name, shape in declared.items() if _is_one_step(read, options, name, shape)}

    def is_batch(names: Names, *groups: Names) -> bool:
        """Raises a request for their sizes if these axes are no batch and the user has not pinned them."""
        reason = _why_no_batch(read, probe, graph, dict.fromkeys([names, *groups]))
        if reason and (assumed := _unpinned(names, probe)):
            advice, details = ask_for_sizes(assumed)
            raise OptionError(f"{advice}\nThat axis is not taken for a batch: {reason}.", **details)
        return not reason

    firsts = _first_names(declared)
    likely = frozenset(
        size for shape in probe.declared.values() for size in shape or () if suggests_batch(size)
    )
    # The model may need several of these axes to be equal, or one of them to stay at 1.
    alone = [frozenset([name]) for name in sorted(firsts, key=lambda name: (says_batch(name), str(name)))]
    if firsts and not is_batch(firsts, firsts | likely, *alone):
        steps |= {name for name, shape in declared.items() if _first_names({name: shape})}
    # A short name defaults to 1 on any axis, as N does in a point cloud of [1, N, 3].
    for name in sorted(likely - firsts, key=str):
        if _unpinned([name], probe):
            is_batch(frozenset([name]))
    return steps


def _with_dimensions(port: Port, declared: Declared) -> Port:
    names = (size if isinstance(size, str) else None for size in declared.get(port.name) or ())
    return replace(port, dimensions=tuple(names))


def _first_names(declared: Declared) -> Names:
    """The names of the free first axes that may be the batch, in inputs of several axes."""
    return frozenset(
        shape[0] or BATCH
        for shape in declared.values()
        if shape and len(shape) > 1 and not isinstance(shape[0], int) and not _has_batch_elsewhere(shape)
    )


def _has_batch_elsewhere(shape: Sequence[Dimension]) -> bool:
    first, *rest = shape
    return not isinstance(first, int) and not suggests_batch(first) and any(map(suggests_batch, rest))


def _unpinned(names: Collection[Dimension], probe: ShapeProbe) -> Declared:
    """The inputs in which one of these axes is 1 only by default, and its own name does not say "batch".

    Their other axes are given by size.
    """
    sizes: dict[Dimension, int] = dict(probe.dim_sizes.items())
    for name, given in probe.shapes.items():
        sizes |= zip(with_batch_named(probe.declared.get(name) or ()), given, strict=False)
    found = {}
    for name, declared in probe.declared.items():
        axes = list(zip(declared or (), with_batch_named(declared or ()), strict=True))
        is_open = [known in names and known not in sizes and not says_batch(own) for own, known in axes]
        if name not in probe.shapes and any(is_open):
            found[name] = [
                own if asked or isinstance(own, int) else sizes.get(known, 1)
                for (own, known), asked in zip(axes, is_open, strict=True)
            ]
    return found


def _resized(probe: ShapeProbe, names: Names, size: int) -> ImportOptions:
    """The user's options with these axes at another size."""
    shapes = dict(probe.shapes)
    for name, given in probe.shapes.items():
        if named := with_batch_named(probe.declared.get(name) or ()):
            shapes[name] = [size if each in names else n for each, n in zip(named, given, strict=True)]
    dims = probe.dims | dict.fromkeys(names, size)
    return ShapeProbe.of(probe).model_copy(update={"dims": dims, "shapes": shapes})


def _why_no_batch(read: Reader, probe: ShapeProbe, single: Graph, groups: Iterable[Names]) -> str:
    """Judges by the first group of axes that can have 2 entries. The answer is empty for a batch."""
    if _is_detector(single):
        return ""
    doubts = []
    for names in groups:
        try:
            longer = read(_resized(probe, names, 2))
        except UnsupportedError as error:
            doubts.append(f"at a size of 2, {str(error).rstrip('.')}")
            break
        except EdgesmithError:
            continue
        if any(map(_resizes_to_one_image, longer.nodes)):
            return ""
        found = _trace(single, longer)
        if reason := _difference(single, longer, found, 2):
            return reason
        size = _long_size(single, longer, found)
        del longer, found  # Frees this copy of the weights before the next is read.
        try:
            longer = read(_resized(probe, names, size))
        except UnsupportedError:
            return ""  # It passed one of our limits, which says nothing about the axis.
        except EdgesmithError:
            return "the model takes 2 entries along it, but not many"
        return _difference(single, longer, _trace(single, longer), size)
    # Exporters often leave a batch of 1 in a reshape or a first state, and then 1 is all that runs.
    if _stretches(single):
        doubts.append("the model stretches it to fit a constant")
    # Nothing was seen to combine the entries, so a name that says "batch" is believed.
    free = [
        size for shape in probe.declared.values() for size in (shape or ())[:1] if not isinstance(size, int)
    ]
    is_named = bool(free) and all(map(says_batch, free))
    return doubts[0] if doubts and not is_named else ""


def _long_size(single: Graph, pair: Graph, found: Dependence) -> int:
    """The most entries that can be imported and traced at little cost, judging by what the second one added."""

    def work(graph: Graph) -> int:
        constants = {x for node in graph.nodes for x in node.inputs if x.is_constant}
        return _NODE_COST * len(graph.nodes) + _CONSTANT_COST * sum(x.size for x in constants)

    each = found.cost // 2 + max(work(pair) - work(single), 0)
    largest = max((x.nbytes for x in found.masks), default=1)
    affordable = min(_PROBE_BUDGET // max(each, 1), limits().tensor_bytes // max(largest, 1), LONGEST_PROBE)
    return max(affordable, SHORTEST_PROBE)


def _difference(single: Graph, longer: Graph, found: Dependence, size: int) -> str:
    """How the graph for `size` entries differs from that many runs of the graph for one."""
    if found.mixer:
        return f'node "{found.mixer.name}" combines its entries'
    if found.shifter:
        return f'node "{found.shifter.name}" shifts its entries'
    for one, many in zip(single.results, longer.results, strict=False):
        if many in found.masks and (many.size != size * one.size or not found.keeps_order(many, size)):
            return f'"{many.name}" does not hold a result for each of its entries, in order'
    return "the model's constants depend on its size" if _has_new_values(single, longer) else ""


def _trace(single: Graph, longer: Graph) -> Dependence:
    axes = {}
    for one, many in zip(single.inputs, longer.inputs, strict=True):
        sizes = zip(one.tensor.shape, many.tensor.shape, strict=True)
        if grown := [axis for axis, (a, b) in enumerate(sizes) if a != b]:
            axes[many.tensor] = grown[0]
    return trace_entries(longer, axes)


def _resizes_to_one_image(node: Node) -> bool:
    """A resize to stated sizes states the batch as well."""
    x, y = node.inputs[0], node.outputs[0]
    return (
        node.op in (ops.Resample(0), ops.Gather(0))
        and x.rank >= 4
        and (x.shape[0], *y.shape) == (2, 1, *x.shape[1:])
    )


def _is_detector(graph: Graph) -> bool:
    """It lists the boxes of all of its images together, but those images are a batch all the same."""
    has_images = any(port.tensor.rank == 4 for port in graph.inputs)
    kinds = ops.NonMaxSuppression | ops.SoftSuppression
    return has_images and any(isinstance(node.op, kinds) for node in ops.all_nodes(graph))


def _stretches(graph: Graph) -> bool:
    """Whether an input's values are broadcast along a constant, such as a table of positions."""
    longest = max((port.tensor.size for port in graph.inputs), default=0)
    return any(
        isinstance(node.op, ops.Binary)
        and node.output.size > max(longest, *(x.size for x in node.inputs if not x.is_constant))
        for node in graph.nodes
    )


def _has_new_values(single: Graph, longer: Graph) -> bool:
    """Whether a constant has values that it lacks for one entry, as positions or a division by the size do."""
    before, after = _operands(single), _operands(longer)
    changed = [values for checksum, values in after.items() if checksum not in before]
    largest = max((values.size for values in changed), default=0)
    known = {np.unique(values).tobytes() for values in before.values() if values.size <= largest}
    return any(np.unique(unbroadcast(values)).tobytes() not in known for values in changed)


def _operands(graph: Graph) -> dict[int, Array]:
    """The real-valued constants other than layers' weights, by checksum."""
    nodes = (node for node in ops.all_nodes(graph) if not isinstance(node.op, ops.Conv | ops.Dense))
    constants = {x for node in nodes for x in node.inputs if x.is_constant and (x.is_float or x.quant)}
    return {zlib.crc32(x.value.ravel("K").data): x.value for x in constants}


def _is_one_step(read: Reader, options: ImportOptions, name: str, shape: Sequence[Dimension] | None) -> bool:
    """Whether an input that is fixed at [1, 1, features] is one step of a time-major recurrent layer."""
    first, *rest = shape or [None]
    if first != 1 or len(rest) != 2 or not (rest[0] == 1 or suggests_batch(rest[0])):
        return False
    try:
        pair = read(ShapeProbe.of(options, doubled=name))
    except EdgesmithError:
        return False
    found = trace_entries(pair, {port.tensor: 0 for port in pair.inputs if port.name == name})
    if found.mixer is None:
        return False
    # A recurrence that the exporter has unrolled has some tensor that holds a single step before two are combined.
    is_unrolled = any(mask.size == 1 and mask.any() for mask in found.masks.values())
    return is_unrolled or isinstance(found.mixer.op, ops.While)
