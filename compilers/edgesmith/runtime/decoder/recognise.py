"""Tells whether a graph is a decoder, and what the generation loop must write to each of its inputs."""

from dataclasses import dataclass
from typing import Literal

from edgesmith.ir import Graph, Port
from edgesmith.ir.ranges import Range
from edgesmith.ir.tensor import FLOAT
from edgesmith.ir.tokens import token_roles
from edgesmith.runtime.size_interface import SizeInterface

NO_LOOP = "The bundle has no generation loop"
DECODER_RULE = (
    "A decoder takes tokens, keeps a cache that grows, and gives logits. Compile one with flags such as --dim "
    "sequence_length=1..64 --dim past_sequence_length=0..511 --state 'past_key_values.*=present.*'."
)

Role = Literal["ids", "positions", "type_ids", "attention_mask"]
# What a range counts: the new tokens, those with the past ones, or what the encoder takes.
Counted = Literal["count", "total", "source"]


@dataclass(frozen=True)
class Source:
    """What an encoder takes: samples or tokens."""

    roles: dict[int, Literal["samples", "ids", "attention_mask"]]  # by the input's index
    capacity: int
    sample_rate: int | None


@dataclass(frozen=True)
class Decoder:
    """The limits are those of `struct es_decoder`."""

    roles: dict[int, Role]  # by the input's index
    sizes: list[Counted]  # that a run is given
    logits: int  # the output's index
    vocabulary: int
    chunk: int
    most_past: int
    capacity: int
    source: Source | None = None


class _ObstacleError(Exception):
    """A model takes tokens and has a growing state, but the loop cannot drive it."""


def find_decoder(graph: Graph) -> Decoder | None:
    try:
        return _recognise(graph)
    except _ObstacleError:
        return None


def obstacle_note(graph: Graph) -> str | None:
    """For a model that is nearly a decoder."""
    try:
        _recognise(graph)
    except _ObstacleError as obstacle:
        return f"{NO_LOOP}, because {obstacle}."
    return None


def _recognise(graph: Graph) -> Decoder | None:
    states = {state.current for state in graph.states}
    pasts = [each for each in graph.ranges if each.tensor in states]
    own_ports = [port for port in graph.model_inputs if not port.invariant]
    found = token_roles([port.source for port in own_ports])
    if not pasts or found.count("ids") != 1:
        return None
    ranges, ids = {each.name: each for each in graph.ranges}, own_ports[found.index("ids")]
    new, chunk = _length(ids, ranges), ids.tensor.size
    if (new.low if new else chunk) > 1 or any(past.low for past in pasts):
        raise _ObstacleError("the range of the new tokens must start at 1, and that of the past ones at 0")
    most_past = min(past.high for past in pasts)
    capacity = most_past + chunk
    roles: dict[int, Role] = {}
    sizes: dict[object, Counted] = {new.tensor: "count"} if new else {}
    for port, role in zip(own_ports, found, strict=True):
        own = _length(port, ranges) if role else None
        if role == "attention_mask":
            capacity = min(capacity, port.tensor.size)
            sizes |= {own.tensor: "total"} if own and own is not new else {}
        elif role is None or own is not new or port.tensor.size != chunk:
            raise _ObstacleError(f'the loop does not know what to give the input "{port.name}"')
        roles[graph.inputs.index(port)] = role  # type: ignore[assignment]
    sizes |= {port.tensor: "source" for port in graph.inputs if port.invariant}
    interface = SizeInterface(graph)
    given = [interface.ranges[at] for at in interface.given]
    if unknown := [each.name for each in given if each.tensor not in sizes]:
        raise _ObstacleError(f'the loop does not know the size "{unknown[0]}"')
    for total in graph.ranges:
        if any(past.name in total.parts for past in pasts):
            has_new = new is not None and new.name in total.parts
            capacity = min(capacity, total.high - total.offset + (0 if has_new else chunk))
    logits = _logits(graph, chunk)
    vocabulary = graph.outputs[logits].tensor.shape[-1]
    limits = min(chunk, capacity), min(most_past, capacity - 1), capacity
    return Decoder(
        roles, [sizes[each.tensor] for each in given], logits, vocabulary, *limits, _source(graph, ranges)
    )


def _source(graph: Graph, ranges: dict[str, Range]) -> Source | None:
    ports = [port for port in graph.model_inputs if port.invariant]
    if not ports:
        return None
    named = zip(ports, token_roles([port.source for port in ports]), strict=True)
    roles = {port: "samples" if port.sample_rate else role for port, role in named}
    main = next((port for port in ports if roles[port] in ("samples", "ids")), ports[0])
    if roles[main] not in ("samples", "ids"):
        raise _ObstacleError(f'the encoder takes "{main.name}", which is neither audio nor tokens')
    length = _length(main, ranges)
    for port in ports:
        if port is not main and (roles[port] != "attention_mask" or _length(port, ranges) is not length):
            raise _ObstacleError(f'the loop does not know what to give the input "{port.name}"')
    if roles[main] == "ids" and not length and len(ports) == 1:
        raise _ObstacleError(f'the encoder\'s "{main.name}" has neither a range nor a mask')
    by_index = {graph.inputs.index(port): role for port, role in roles.items()}
    return Source(by_index, main.tensor.size, main.sample_rate)  # type: ignore[arg-type]


def _length(port: Port, ranges: dict[str, Range]) -> Range | None:
    """The range of an input that is one row of plain numbers, if it has one."""
    x, names = port.tensor, [name for name in port.ranges if name]
    if x.size != max(x.shape, default=1) or len(names) > 1:
        raise _ObstacleError(f'the input "{port.name}" must be one row: a batch of 1')
    if x.quant or port.io_quant:
        raise _ObstacleError(f'the input "{port.name}" is quantised')
    return ranges[names[0]] if names else None


def _logits(graph: Graph, chunk: int) -> int:
    """The output of that name, or else the first of floats."""
    named = [port for port in graph.model_outputs if "logit" in port.name.lower()]
    port = next(
        (x for x in named or graph.model_outputs if x.source.dtype.kind == "f" and x.tensor.rank), None
    )
    if port is None or port.tensor.size // port.tensor.shape[-1] not in (1, chunk) or port.permutation:
        raise _ObstacleError("no output holds a row of logits for each token, or for the last")
    if port.tensor.dtype != FLOAT:
        raise _ObstacleError(f'the output "{port.name}" is not held as float32')
    return graph.outputs.index(port)
