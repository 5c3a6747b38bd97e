"""An NNL source's own graph: a node for each layer that it calls, with blocks and loops written out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from edgesmith.errors import EdgesmithError, OptionError
from edgesmith.formats.file_draft import FileDraft, sentence, text
from edgesmith.formats.nnl.called_models import CalledModels
from edgesmith.formats.nnl.calls import tensors_in
from edgesmith.formats.nnl.faults import Fault, Syntax
from edgesmith.formats.nnl.network import Network
from edgesmith.formats.nnl.syntax import parse, read_source
from edgesmith.formats.nnl.top_level import TopLevel
from edgesmith.formats.nnl.values import List, Type, Value
from edgesmith.formats.nnl.values import describe as describe_value
from edgesmith.formats.nnl.weights import SeededWeights
from edgesmith.ir import Port, Shape, Tensor
from edgesmith.options import ImportOptions
from edgesmith.report.file_graph import FileNode, FileTensor

# The layers of a source depend on its sizes. Where those are not pinned, the first of these that fits is taken.
_TRIAL_SIZES = (224, 96, 32, 16_000)


@dataclass
class _Layer:
    name: str
    kind: str
    arguments: dict[str, Value]
    results: list[Tensor] = field(default_factory=list)


class _Recorder(Network):
    """Keeps the outermost layers: those inside an operator are part of it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[_Layer] = []
        self.open: _Layer | None = None

    @contextmanager
    def layer(self, name: str, kind: str, arguments: Mapping[str, Value]) -> Iterator[list[Tensor]]:
        outer, first, layer = self.open, len(self.nodes), _Layer(name, kind, dict(arguments))
        if outer is None:
            self.open = layer
            self.layers.append(layer)
        with self.source(name):
            yield layer.results
        # An operator may also read tensors of the top level.
        inside = {y for node in self.nodes[first:] for y in node.outputs}
        inside.update(x for value in layer.arguments.values() for x in tensors_in(value))
        read = (x for node in self.nodes[first:] for x in node.inputs)
        layer.arguments |= {
            x.name: x for x in read if x not in inside and not x.is_constant and kind != "model"
        }
        self.open = outer

    def weight(self, name: str, shape: Shape | None, reach: float, centre: float = 0.0) -> Tensor:
        tensor = super().weight(name, shape, reach, centre)
        if self.open:
            self.open.arguments[name.removeprefix(f"{self.open.name}.")] = tensor
        return tensor


class _Run(TopLevel):
    """Runs a source as far as it goes."""

    def __init__(self, path: Path, source: str, syntax: Syntax, options: ImportOptions, trial: bool) -> None:
        super().__init__(len(source), path.parent, options, trial)
        self.recorder = self.network = self.builder = _Recorder()
        self.stop: Fault | EdgesmithError | None = None
        try:
            self.run(syntax, CalledModels(path.parent, syntax, options))
        except (Fault, EdgesmithError) as error:
            self.stop = error

    @property
    def outputs(self) -> list[Port]:
        return list(self._outputs.values())


def describe(path: Path, options: ImportOptions, draft: FileDraft) -> None:
    source = read_source(path)
    try:
        syntax = parse(source)
    except Fault as fault:
        raise fault.error(source) from None
    run = _Run(path, source, syntax, options, trial=True)
    if isinstance(run.stop, OptionError) and not run.outputs:
        run = _with_trial_sizes(path, source, syntax, run, draft)
    is_seeded = isinstance(run.network.weights, SeededWeights)
    if is_seeded and run.stop is None:
        run = _Run(path, source, syntax, run.options, trial=False)
    draft.notes += run.network.weights.notes() if run.stop is None else []
    _write(run, draft, path.stem, has_values=not (is_seeded and run.trial))


def _with_trial_sizes(path: Path, source: str, syntax: Syntax, run: _Run, draft: FileDraft) -> _Run:
    """Inputs may be declared anywhere, so each run can ask for more sizes."""
    given, best = run.options, run
    for size in _TRIAL_SIZES:
        options, tried = given, run
        while isinstance(tried.stop, OptionError) and (free := tried.stop.details.get("dims")):
            assert isinstance(free, list)
            if set(free) <= options.dims.keys():
                break
            options = options.model_copy(update={"dims": {**options.dims, **dict.fromkeys(free, size)}})
            tried = _Run(path, source, syntax, options, trial=True)
        if tried.stop is None or len(tried.recorder.layers) > len(best.recorder.layers):
            best = tried
        if tried.stop is None:
            break
    if assumed := [f"{name}={size}" for name, size in best.options.dims.items() if name not in given.dims]:
        draft.notes.append(f"Until its sizes are pinned, it is drawn and counted for {', '.join(assumed)}.")
        if best.stop:
            # The fault may be that of the assumed sizes.
            best.stop = None
            draft.notes.append("It is drawn only as far as these sizes fit.")
    return best


def _write(run: _Run, draft: FileDraft, name: str, has_values: bool) -> None:
    own, network = draft.new_graph(name), run.recorder
    makers = {y: node for node in network.nodes for y in node.outputs}
    stored: dict[tuple[str, Shape], int] = {}

    def make(x: Tensor, name: str = "") -> FileTensor:
        tensor = FileTensor(name=name or x.name, dtype=x.dtype.name, shape=list(x.shape))
        if x.quant:
            tensor.scale, tensor.zero_point = list(x.quant.scales), list(x.quant.zero_points)
        return tensor

    def number(x: Tensor) -> int:
        """Casts between layers are looked through. What is left is a constant, or a state."""
        while x not in own.numbers and x in makers:
            x = makers[x].inputs[0]
        if x in own.numbers:
            return own.numbers[x]
        tensor = make(x)
        if not x.is_constant:
            tensor.properties = {"State": "It has the value with which the last run ended."}
            own.graph.inputs.append(own.add(x, tensor))
            return own.numbers[x]
        # Each use of a shared weight reads it anew.
        if (x.name, x.shape) not in stored:
            tensor.constant, tensor.size_bytes = True, x.nbytes
            if has_values:
                draft.show_values(tensor, x.value)
            stored[x.name, x.shape] = own.add(x, tensor)
        return stored[x.name, x.shape]

    own.graph.inputs = [own.add(port.tensor, make(port.tensor, port.name)) for port in network.inputs]
    for layer in network.layers:
        read = [(role, x) for role, value in layer.arguments.items() for x in tensors_in(value)]
        plain = {
            key: value for key, value in layer.arguments.items() if key != "name" and not tensors_in(value)
        }
        node = FileNode(
            op=layer.kind,
            name=layer.name,
            scope=f"{layer.name}." if layer.kind in ("model", *run.definitions) else None,
            inputs=[number(x) for _, x in read],
            roles=[role for role, _ in read] or None,
            outputs=[
                own.add(y, make(y, layer.name if len(layer.results) == 1 else "")) for y in layer.results
            ],
            attributes={key: _written(value) for key, value in plain.items()} or None,
        )
        own.graph.nodes.append(node)
    for port in run.outputs:
        own.graph.outputs.append(at := number(port.tensor))
        if at not in own.graph.inputs and own.graph.outputs.count(at) == 1:
            own.graph.tensors[at].name = port.name
    if isinstance(fault := run.stop, Fault):
        line = f"line {fault.place.line if fault.place else 1}"
        if network.open is None:
            own.graph.nodes.append(FileNode(op="error", name=line, inputs=[], outputs=[]))
        own.graph.nodes[-1].refusal = f"{sentence(f'{line}: {fault.cause}')} {fault.advice}"
        draft.notes.append(f"The source stops at {line}, so the layers after that are not drawn.")


def _written(value: Value) -> str:
    match value:
        case slice():
            parts = (value.start, value.stop, *([value.step] if value.step else []))
            return ":".join("" if part is None else str(part) for part in parts)
        case list() | List():
            return text([_written(item) for item in value])
        case Type() | str():
            return text(value)
    return describe_value(value)
