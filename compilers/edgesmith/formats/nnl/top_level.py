"""Runs a source's top level: its weights, inputs, state, definitions and outputs."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lark import Token

from edgesmith.errors import OptionError
from edgesmith.formats.dimensions import Dimension
from edgesmith.formats.nnl.called_models import CalledModels
from edgesmith.formats.nnl.expressions import Part
from edgesmith.formats.nnl.faults import Fault, Place, Syntax, at
from edgesmith.formats.nnl.statements import Statements
from edgesmith.formats.nnl.values import CONSTANTS, DTYPES, List, Type, Value, as_array, describe, fits, sizes
from edgesmith.formats.nnl.weights import FileWeights, SeededWeights, Weights
from edgesmith.formats.ports import require_known, resolve_shapes, zeros_like
from edgesmith.ir import Graph, Port, State, Tensor
from edgesmith.ir.audio import with_sample_rate
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import held_dtype
from edgesmith.limits import MAX_TENSOR_BYTES
from edgesmith.options import ImportOptions


class TopLevel(Statements):
    def __init__(self, allowance: int, folder: Path, options: ImportOptions, trial: bool) -> None:
        super().__init__(allowance)
        self.folder, self.options, self.trial = folder, options, trial
        self._dims: list[str] = []
        self._inputs: dict[str, Port] = {}
        self._outputs: dict[str, Port] = {}
        self._states: dict[Token, State] = {}

    def run(self, syntax: Syntax, models: CalledModels | None = None) -> Graph:
        self.network.models = models
        statements: list[Part] = syntax.children
        for definition in statements:
            if definition.data in ("block", "operator"):
                self._define(definition)
        for are_inputs, run in itertools.groupby(statements, lambda statement: statement.data == "input"):
            neighbours = list(run)
            if are_inputs:
                self._pin_dimensions(neighbours)
            for statement in neighbours:
                if statement.data not in ("version", "block", "operator"):
                    self.evaluate(statement)
        if not self._outputs:
            place = Place.of(statements[-1]) if statements else None
            raise Fault("the network has no output", 'Name one: "output scores = ...".', place)
        return self._graph()

    def _graph(self) -> Graph:
        options, network = self.options, self.network
        require_known("--dim", options.dims, self._dims, "free dimension")
        require_known("--shape", options.shapes, self._inputs, "input")
        variables = {name: x for name, x in self.variables.items() if isinstance(x, Tensor)}
        ports = {name: Port.of(name, x) for name, x in (network.named | variables).items()} | self._outputs
        require_known("--outputs", options.outputs, ports, "tensor")
        states = [self._carried(name, state) for name, state in self._states.items()] + network.states
        outputs = [ports[name] for name in dict.fromkeys(options.outputs or self._outputs)]
        outputs = self._as_called(outputs)
        notes = network.notes + network.weights.notes()
        graph = without_dead_nodes(Graph(network.nodes, network.inputs, outputs, states, notes))
        if options.outputs:
            read = {x for node in graph.nodes for x in node.inputs} | set(graph.results)
            graph.inputs = [port for port in graph.inputs if port.tensor in read]
        alive = {source for node in graph.nodes for source in node.sources}
        for directive in self.directives:
            if sources := tuple(filter(alive.__contains__, directive.sources)):
                graph.directives.append(replace(directive, sources=sources))
        graph.pins = {source: device for source, device in self.pins.items() if source in alive}
        if len(network.sample_rates) == 1 and (rate := min(network.sample_rates)) % 1 == 0:
            return with_sample_rate(graph, int(rate))
        return graph

    def _as_called(self, outputs: list[Port]) -> list[Port]:
        """A called model's result keeps its labels, and brings the port of its true shape."""
        ports, shapes = [], []
        for port in outputs:
            called, true_shape = self.network.called_ports.get(port.tensor, (port, None))
            ports.append(replace(port, labels=port.labels or called.labels))
            if true_shape:
                shapes.append(Port.of(f"{port.name}.shape", true_shape))
                if any(other.name == shapes[-1].name for other in outputs):
                    raise Fault(
                        f'the output "{shapes[-1].name}" is taken by the shape of "{port.name}"', "Rename it."
                    )
                ports[-1] = replace(ports[-1], varying_axes=called.varying_axes, shape_port=shapes[-1].name)
        return ports + shapes

    def _define(self, definition: Part) -> None:
        name, parameters, _ = definition.children
        if name in self.definitions:
            line = Place.of(self.definitions[name]).line
            raise Fault(f'"{name}" is already defined on line {line}', "Rename one.", Place.of(name))
        taken = {"name", *CONSTANTS, *DTYPES}
        for parameter in (listed.children[0] for listed in parameters.children):
            if parameter in taken:
                raise Fault(f'the name "{parameter}" is taken', "Choose another.", Place.of(parameter))
            taken.add(parameter)
        self.definitions[str(name)] = definition

    def _use(self, weights: Weights) -> None:
        if type(self.network.weights) is not Weights:
            raise Fault("the weights are already named", 'Keep one "weights" line.')
        self.network.weights = weights

    def _weights(self, location: Token) -> None:
        self._use(FileWeights(self.folder, self._string(location)))

    def _seed(self, seed: Token) -> None:
        self._use(SeededWeights(self._integer(seed), self.trial))

    def _dim(self, name: Token, default: Part) -> None:
        self._dims.append(str(name))
        self.assign(name, self.options.dim_sizes.get(name) or sizes([self.evaluate(default)])[0])

    def _pin_dimensions(self, inputs: Sequence[Part]) -> None:
        """A new name in an input's shape is a free dimension. It becomes a variable."""
        declared: dict[str, list[Dimension]] = {}
        free: dict[str, Token] = {}
        for name, alias, stated in (statement.children for statement in inputs):
            listed = stated.children[1].children if stated.data == "index" else []
            names = [size.children[0] if size.data == "name" else None for size in listed]
            new = [size if size and size not in self.variables else None for size in names]
            free |= {str(size): size for size in new if size}
            if any(new):
                # A size that is computed from a free one is checked when the input is made.
                plain = [int(self.evaluate(size)) if size.data == "integer" else 1 for size in listed]
                with at(name):
                    port = self._port_name(name, alias)
                given = self.options.shapes.get(port, [])
                plain = given if len(given) == len(plain) else plain
                declared[port] = [
                    str(size) if size else fixed for size, fixed in zip(new, plain, strict=True)
                ]
        dims = {name: size for name, size in self.options.dims.items() if name in free}
        shapes = {name: shape for name, shape in self.options.shapes.items() if name in declared}
        options = self.options.model_copy(update={"dims": dims, "shapes": shapes})
        for port, shape in resolve_shapes(declared, options).items():
            for dimension, size in zip(declared[port], shape, strict=True):
                if isinstance(dimension, str):
                    self.assign(free[dimension], size)
        self._dims += free

    def _port_name(self, name: Token, alias: Token | None) -> str:
        return str(self._string(alias) if alias else name)

    def _input(self, name: Token, alias: Token | None, stated: Part) -> None:
        port, wanted = self._port_name(name, alias), self.tensor_type(stated)
        assert wanted.shape is not None
        if port in self._inputs:
            raise Fault(f'there is already an input "{port}"', "Rename one.")
        if tuple(self.options.shapes.get(port, wanted.shape)) != wanted.shape:
            option = f"--shape {port}={'x'.join(map(str, self.options.shapes[port]))}"
            raise OptionError(f'{option} does not fit input "{port}", which the source makes {wanted}.')
        self.assign(name, self.network.input(port, wanted.shape, held_dtype(wanted.dtype), wanted.quant))
        self._inputs[port] = self.network.inputs[-1] = Port.of(
            port, self.network.inputs[-1].tensor, wanted.dtype
        )

    def _state(self, name: Token, stated: Part, initial: Part) -> None:
        wanted = self.tensor_type(stated)
        assert wanted.shape is not None
        current = Tensor(str(name), wanted.shape, held_dtype(wanted.dtype), wanted.quant)
        if name in self._states or not 0 < current.nbytes <= MAX_TENSOR_BYTES:
            raise Fault(
                f'the state "{name}" is empty, over 2 GiB or declared twice', "Check its name and shape."
            )
        start = self.evaluate(initial) if initial else None
        if isinstance(start, Tensor) and not (start.is_constant and fits(start, current.dtype)):
            raise Fault(f"{describe(start)} cannot start this state", f"Give a constant of {current.dtype}.")
        data = zeros_like(current) if start is None else start.value if isinstance(start, Tensor) else None
        data = as_array(start, current.dtype) if data is None else data
        if data.shape not in ((), current.shape):
            raise Fault(f"numbers of shape {list(data.shape)} cannot start {wanted}", "Give one, or all.")
        self._states[name] = State(current, current, np.full(current.shape, data, current.dtype))
        self.assign(name, current)

    def _carried(self, name: Token, state: State) -> State:
        """A state's last value is what the next run starts with."""
        last, current = self.variables[name], state.current
        if not isinstance(last, Tensor) or last.shape != current.shape or not fits(last, current.dtype):
            cause = f'the state "{name}" starts as {describe(current)}, but ends as {describe(last)}'
            raise Fault(cause, "Give its last value the same type and shape.", Place.of(name))
        return State(current, self.network.cast(last, current.dtype), state.initial)

    def _output(self, name: Token, alias: Token | None, stated: Part, value: Part, labels: Part) -> None:
        if self.inside == "operator":
            self.declare_output(name, alias, stated, value or labels)
            return
        if self.inside:
            raise Fault("a block has no outputs of its own", 'Give its result with "return".')
        port = self._port_name(name, alias)
        if port in self._outputs:
            raise Fault(f'there is already an output "{port}"', "Rename one.")
        y: Value = self.evaluate(value) if value else self._name(name)
        if not isinstance(y, Tensor):
            raise Fault(f"{describe(y)} is not a tensor", "Give a layer's result, or constant(...).")
        wanted = self.evaluate(stated) if stated else Type(y.dtype)
        if not isinstance(wanted, Type) or not fits(y, wanted.dtype) or wanted.shape not in (None, y.shape):
            raise Fault(
                f'"{port}" is {describe(y)}, not {describe(wanted)}', "Correct the type, or leave it out."
            )
        texts = self.evaluate(labels) if labels else List.of([])
        if not isinstance(texts, List) or not all(isinstance(t, str) and y.dtype.kind in "iu" for t in texts):
            raise Fault(
                f'these labels do not fit "{port}"', "Give a list of texts, for an output of indices."
            )
        y = self.network.cast(y, held_dtype(wanted.dtype))
        self._outputs[port] = replace(Port.of(port, y, wanted.dtype, wanted.quant), labels=tuple(texts))
        self.assign(name, y)
