"""The inputs on which a model is watched: the user's samples, or else ones that it helps to make up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edgesmith.datasets import Conventions, Data, DataOptions, Samples, fit
from edgesmith.ir import Array, Graph, Port, ops
from edgesmith.ir.seeded import seeded_array
from edgesmith.ir.tensor import INT32
from edgesmith.ir.tokens import token_roles
from edgesmith.quantize.running import encode
from edgesmith.runtime.decoder import find_decoder

# A decoder is run on this many tokens from each empty cache, if it can hold them.
CONTEXT = 128

Held = dict[str, Array]  # by input, as the graph holds them


@dataclass(frozen=True)
class Run:
    inputs: Held
    is_first: bool = True  # it starts from the initial state
    in_use: Array | None = None  # which tokens are no padding


class Inputs:
    """How a graph is fed. `ids` is its input of tokens, if it has one whose vocabulary is known."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.decoder = graph, find_decoder(graph)
        own = [port for port in graph.model_inputs if not port.invariant]
        self.sources = [port for port in graph.model_inputs if port.invariant]
        self._roles = dict(zip(own, token_roles([port.source for port in own]), strict=True))
        tables = [node.inputs[0].shape[0] for node in ops.all_nodes(graph) if node.op == ops.Gather(0)]
        self.vocabulary = self.decoder.vocabulary if self.decoder else max(tables, default=0)
        ids = [port for port, role in self._roles.items() if role == "ids"]
        self.ids = ids[0] if len(ids) == 1 and self.vocabulary else None
        self.chunk = self.decoder.chunk if self.decoder else self.ids.tensor.size if self.ids else 1
        most = min(self.decoder.capacity, self.decoder.most_past + self.chunk) if self.decoder else 0
        self.runs_in_sequence = max(min(most, CONTEXT) // self.chunk, 1)
        self.logits = graph.outputs[self.decoder.logits] if self.decoder else self._logits()

    def _logits(self) -> Port | None:
        wanted = (self.chunk * self.vocabulary, self.vocabulary)
        found = (y for y in self.graph.outputs if y.tensor.is_float and y.tensor.rank > 1)
        return next((y for y in found if self.ids and (y.tensor.size, y.tensor.shape[-1]) == wanted), None)

    def made_up(self, random: np.random.Generator) -> Held:
        """Every range is at its bound, so that no row is padding; but a cache that is a plain input is empty."""
        held: Held = {}
        for port in self.graph.model_inputs:
            x, is_cache = port.tensor, self.ids and not port.invariant
            role = token_roles([port.source])[0] if port.invariant else None
            if "mask" in port.name.lower() and not x.is_float:
                held[port.name] = np.ones(x.shape, x.dtype)
            elif role == "ids":
                held[port.name] = random.integers(0, max(self.vocabulary, 1), x.shape).astype(x.dtype)
            elif x.is_float and port.sample_rate:
                held[port.name] = _babble(x.size, port.sample_rate, random).reshape(x.shape).astype(x.dtype)
            elif x.is_float:
                held[port.name] = (random.standard_normal(x.shape) * (not is_cache)).astype(x.dtype)
            else:
                held[port.name] = seeded_array(x, random)
        full = {
            name
            for port in self.graph.inputs
            if port.invariant or self._roles.get(port)
            for name in port.ranges
        }
        sizes = {x.tensor: x.high if x.name in full or not self.ids else x.low for x in self.graph.ranges}
        return held | {
            x.name: np.array([sizes[x.tensor]], INT32) for x in self.graph.inputs if x.tensor in sizes
        }

    def of_tokens(self, others: Held, tokens: Array, past: int) -> Run:
        assert self.ids
        held, size = dict(others), self.ids.tensor.size
        in_use = np.arange(size) < len(tokens)
        for port, role in self._roles.items():
            x = port.tensor
            if role == "ids":
                held[port.name] = np.resize(tokens, x.shape).astype(x.dtype)
            elif role == "positions" and x.rank:
                places = past + np.arange(x.shape[-1]) % len(tokens)
                held[port.name] = np.broadcast_to(places, x.shape).astype(x.dtype)
            elif role == "attention_mask":
                # A longer mask also covers a cache.
                held[port.name] = (
                    in_use.reshape(x.shape) if x.size == size and not self.decoder else np.ones(x.shape)
                ).astype(x.dtype)
        for at, role in self.decoder.roles.items() if self.decoder else ():
            if role in ("count", "total"):
                held[self.graph.inputs[at].name] = np.array([len(tokens) + past * (role == "total")], INT32)
        return Run(held, not past, in_use)

    def read_samples(self, data: Data, options: DataOptions, ports: list[Port]) -> Samples:
        return fit(data, [port.source for port in ports], options, None, Conventions.of_graph(self.graph))

    def of_sample(self, others: Held, sample: Mapping[str, Array]) -> Run:
        held = others | {x.name: encode(x, sample[x.name]) for x in self.graph.inputs if x.name in sample}
        masks = [held[name] for name in self.mask_names]
        return Run(held, bool(self.decoder), masks[0].ravel() != 0 if masks and self.ids else None)

    @property
    def mask_names(self) -> list[str]:
        return [port.name for port, role in self._roles.items() if role == "attention_mask"]


def _babble(count: int, rate: int, random: np.random.Generator) -> Array:
    """Noise whose spectrum and loudness change every 80 ms. White noise would give every frame the same features."""
    frame = max(rate // 12, 2)
    frames, bins = -(-count // frame), frame // 2 + 1
    pitch = np.sqrt(np.linspace(0, 1, bins))
    ripples = np.cos(np.pi * np.arange(12)[:, None] * pitch)
    gains = np.exp(
        random.normal(0, 0.5, (frames, 12)) @ ripples + random.normal(0, 1.5, (frames, 1)) - 4 * pitch
    )
    sound = (
        np.fft.irfft(np.fft.rfft(random.standard_normal((frames, frame))) * gains, frame)
        * np.hanning(frame + 2)[1:-1]
    )
    return np.asarray(0.5 * sound.ravel()[:count] / np.abs(sound).max())
