"""A call of another model file, whose nodes become part of the network."""

from dataclasses import replace

from edgesmith.formats.nnl.builtins.registry import builtin
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import Network, NnlLayer
from edgesmith.formats.nnl.values import List, Value, describe
from edgesmith.formats.ports import quoted
from edgesmith.ir import Graph, Port, Shape, State, Tensor, ops
from edgesmith.options import ImportOptions


@builtin(is_layer=False)
def model(
    layer: NnlLayer,
    x: Tensor | tuple[Tensor, ...],
    file: str,
    outputs: tuple[str, ...] = (),
    signature: str | None = None,
    bound: int | None = None,
    name: str | None = None,
) -> Value:
    """Gives a list if the model has several outputs."""
    network, given = layer.network, [x] if isinstance(x, Tensor) else list(x)
    if network.models is None:
        raise Fault("a source that is checked alone cannot call a model", "Upload both files in one zip.")
    if layer.builder is not network:
        raise Fault("an operator cannot call a model", "Call it outside the operator.")
    if bound is not None and not 0 < bound < 2**31:
        raise Fault(f'"bound" cannot be {bound}', "Give a whole number from 1 on.")
    options = ImportOptions.parse(
        {"outputs": outputs, "signature": signature, "bounds": {"*": bound} if bound else {}}
    )
    graph = network.models.graph(file, [each.shape for each in given], options)
    if len(given) != len(graph.inputs):
        names = quoted([port.name for port in graph.inputs]) or "nothing"
        raise Fault(
            f'"{file}" is given {len(given)} tensors', f"It takes {names}: give a list in that order."
        )
    prefix = network.claim("model", name)
    with network.layer(prefix, "model", {"x": List.of(given), "file": file}) as results:
        arguments = [
            _fitted(network, each, port, file) for each, port in zip(given, graph.inputs, strict=True)
        ]
        results += _inlined(network, graph, arguments, prefix)
    network.notes += [note for each in graph.notes if (note := f"{file}: {each}") not in network.notes]
    if graph.directives or graph.pins:
        network.note(f"The directives of {file} are left out. Write them around its call.")
    return results[0] if len(results) == 1 else List.of(results)


def _fitted(network: Network, x: Tensor, port: Port, file: str) -> Tensor:
    """Axes of size 1 come and go, a flat input takes any shape, and floats are quantised for a quantised one."""
    wanted = port.tensor
    sizes, wanted_sizes = _without_ones(x.shape), _without_ones(wanted.shape)
    if x.size != wanted.size or (sizes != wanted_sizes and len(wanted_sizes) > 1):
        advice = (
            "transpose(x, order) puts them in its order."
            if sorted(sizes) == sorted(wanted_sizes)
            else "Check the sizes of the layers before it."
        )
        raise Fault(f'input "{port.name}" of "{file}" is {describe(wanted)}, not {describe(x)}', advice)
    if x.is_float and wanted.quant:
        return network.add(ops.Quantize(wanted.dtype), network.reshape(x, wanted.shape), quant=wanted.quant)
    if not (x.is_float and wanted.is_float) and (x.dtype, x.quant) != (wanted.dtype, wanted.quant):
        cause = f'input "{port.name}" of "{file}" is {describe(wanted)}, and {describe(x)} differs in type or scale'
        raise Fault(cause, "Convert it with cast or dequantize.")
    return network.reshape(network.cast(x, wanted.dtype), wanted.shape)


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _inlined(network: Network, graph: Graph, arguments: list[Tensor], prefix: str) -> list[Tensor]:
    """Its names follow `prefix`, and each call has a state of its own."""
    moved = dict(zip((port.tensor for port in graph.inputs), arguments, strict=True))
    moved |= {s.current: replace(s.current, name=f"{prefix}.{s.current.name}") for s in graph.states}
    for node in graph.nodes:
        with network.source(*(f"{prefix}.{name}" for name in node.sources or [node.name])):
            made = network.add_outputs(
                node.op,
                *(moved.get(x, x) for x in node.inputs),
                quants=[y.quant for y in node.outputs],
                names=[f"{prefix}.{y.name}" for y in node.outputs],
            )
        moved |= zip(node.outputs, made, strict=True)
        network.named |= {y.name: y for y in made}
    network.states += [
        State(moved[s.current], moved.get(s.following, s.following), s.initial) for s in graph.states
    ]
    results = {port.name: moved.get(port.tensor, port.tensor) for port in graph.outputs}
    for port in graph.model_outputs:
        network.called_ports[results[port.name]] = port, results.get(port.shape_port)
    return [results[port.name] for port in graph.model_outputs]
