"""The reference interpreter, against which every target is tested."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from edgesmith.ir.graph import Graph, Node, Port
from edgesmith.ir.ranges import require_within, sizes_in_shapes, with_sums
from edgesmith.ir.tensor import INT32, Array, Tensor


def evaluate_outputs(node: Node, values: Sequence[Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        pairs = zip(node.op.evaluate_outputs(node, *values), node.outputs, strict=True)
        results = [np.asarray(result).astype(output.dtype, copy=False) for result, output in pairs]
    for result, output in zip(results, node.outputs, strict=True):
        assert result.shape == output.shape, f"{node} gave {result.shape}, not {output.shape}"
    return results


def evaluate(node: Node, values: Sequence[Array]) -> Array:
    """For a node with one output."""
    (result,) = evaluate_outputs(node, values)
    return result


def trace(
    graph: Graph,
    given: Mapping[Tensor, Array],
    compute: Callable[[Node, Sequence[Array]], Sequence[Array]] = evaluate_outputs,
) -> Iterator[tuple[Tensor, Array]]:
    """Every given and computed tensor with its value, in order. Dead values are not kept."""
    last_use = {tensor: node for node in graph.nodes for tensor in node.inputs}
    live = dict(given)
    yield from given.items()
    for node in graph.nodes:
        results = compute(node, [t.value if t.is_constant else live[t] for t in node.inputs])
        for tensor in node.inputs:
            if last_use[tensor] is node:
                live.pop(tensor, None)
        for output, result in zip(node.outputs, results, strict=True):
            if output in last_use:
                live[output] = result
            yield output, result


def call(graph: Graph, arguments: Sequence[Array]) -> list[Array]:
    """The values of `graph.results`, from those of `graph.given`."""
    results = graph.results
    values = {tensor: tensor.data for tensor in results}
    given = dict(zip(graph.given, arguments, strict=True))
    values.update((tensor, value) for tensor, value in trace(graph, given) if tensor in values)
    return [np.asarray(values[tensor]) for tensor in results]


class Interpreter:
    """Runs a graph on arrays in the form that the graph holds them, and keeps its state between runs.

    `run` takes and gives whole tensors, and the ports that hold sizes. `run_at_true_sizes` has neither.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.reset()

    def reset(self) -> None:
        self.state = {state.current: state.initial for state in self.graph.states}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        graph = self.graph
        given = [np.asarray(inputs[x.name], x.tensor.dtype).reshape(x.tensor.shape) for x in graph.inputs]
        given += [self.state[state.current] for state in graph.states]
        values = dict(zip(graph.given, given, strict=True))
        sizes = {x.name: int(values[x.tensor][0]) for x in graph.ranges if x.tensor}
        kept = [x.name for x in graph.ranges if x.tensor in self.state]
        require_within(graph.ranges, with_sums(graph.ranges, sizes), kept)
        results = call(graph, given)
        following = results[len(graph.outputs) :]
        self.state = {state.current: value for state, value in zip(graph.states, following, strict=True)}
        return {port.name: value for port, value in zip(graph.outputs, results, strict=False)}

    def run_at_true_sizes(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        outputs = self.run(at_bounds(self.graph, inputs))
        for port in self.graph.model_outputs:
            if port.shape_port:
                outputs[port.name] = true_part(port, outputs)
                del outputs[port.shape_port]
        return outputs


def true_part(port: Port, outputs: Mapping[str, Array]) -> Array:
    """Of an output that has a `shape_port`."""
    shape = outputs[port.shape_port]
    return outputs[port.name][tuple(slice(shape[axis]) for axis in port.permutation or range(len(shape)))]


def at_bounds(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Arrays at their true sizes as whole tensors, with an array for each port that holds a size."""
    ranged = [port for port in graph.inputs if port.ranges]
    sizes = sizes_in_shapes((port.name, port.held_ranges, np.shape(inputs[port.name])) for port in ranged)
    require_within(graph.ranges, sizes)
    whole, names = dict(inputs), {each.tensor: each for each in graph.ranges}
    for port in graph.inputs:
        if port.ranges:
            x = np.asarray(inputs[port.name])
            whole[port.name] = np.full(port.tensor.shape, port.tensor.zero_point, x.dtype)
            whole[port.name][tuple(map(slice, x.shape))] = x
        elif each := names.get(port.tensor):
            whole.setdefault(port.name, np.array([sizes.get(each.name, each.high)], INT32))
    return whole


def interpret(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """One run from the initial state."""
    return Interpreter(graph).run(inputs)
