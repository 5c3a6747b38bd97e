"""Translates the operations that a model's outputs need, in order."""

from pathlib import Path

import numpy as np

from edgesmith.errors import ModelError, OptionError
from edgesmith.formats.checks import at_node, refuse_operators
from edgesmith.formats.detect import NNEF_GRAPH
from edgesmith.formats.nnef.reading import arithmetic, files, movement, quantisation, syntax, windows
from edgesmith.formats.nnef.reading.call import NnefBuilder, NnefCall, Translation, require_size
from edgesmith.formats.nnef.reading.syntax import Operation
from edgesmith.formats.ports import require_known
from edgesmith.ir import Graph, Port, State, Tensor
from edgesmith.ir.interpreter import evaluate
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.options import ImportOptions

OPERATIONS: dict[str, Translation] = {
    **arithmetic.OPERATIONS,
    **movement.OPERATIONS,
    **windows.OPERATIONS,
    **quantisation.OPERATIONS,
}
# The parser expands these by the standard's own definitions.
COMPOUND = (
    "area_downsample", "gelu", "l1_normalization", "l2_normalization", "local_contrast_normalization",
    "local_mean_normalization", "local_response_normalization", "local_variance_normalization",
    "logarithmic_quantize", "max_pool_with_index", "moments", "rms_pool", "selu", "separable_conv",
    "separable_deconv", "silu", "softabs",
)  # fmt: skip
DECLARATIONS = ("external", "variable", "update")


def read(path: Path, options: ImportOptions) -> Graph:
    """`path` is a model's folder, or its graph under another name than graph.nnef."""
    folder, graph_name = (path, NNEF_GRAPH) if path.is_dir() else (path.parent, path.name)
    graph_file, quant_file = (files.inside(folder, name) for name in (graph_name, "graph.quant"))
    if not graph_file.is_file():
        raise ModelError(f"it holds no {NNEF_GRAPH}.")
    model = syntax.parse(graph_file, quant_file if quant_file.is_file() else None, COMPOUND)

    require_known("--dim", options.dims, (), "free dimension")
    require_known("--shape", options.shapes, model.inputs, "input")
    require_known("--outputs", options.outputs, dict.fromkeys(_names(model.operations)), "tensor")
    outputs = list(dict.fromkeys(options.outputs or model.outputs))
    operations = quantisation.with_rounding_recognised(model.operations, model.quantisation)
    operations = _needed(operations, outputs if options.outputs else outputs + model.inputs)
    refuse_operators((op.kind, op.node) for op in operations if op.kind not in (*OPERATIONS, *DECLARATIONS))
    files.require_weights(folder, [op.attributes["label"] for op in operations if op.kind == "variable"])

    importer = Importer(folder, model, options, operations)
    for operation in operations:
        with at_node(importer.builder, operation.node, operation.kind):
            importer.translate(operation)
    builder = importer.builder
    positions = {name: at for at, name in enumerate(model.inputs)}
    builder.inputs.sort(key=lambda port: positions[port.name])
    return without_dead_nodes(builder.finish([Port.of(name, builder.tensors[name]) for name in outputs]))


def _names(operations: list[Operation]) -> list[str]:
    return [name for operation in operations for name in operation.outputs]


def _needed(operations: list[Operation], results: list[str]) -> list[Operation]:
    """The operations that `results` depend on, also those that update a variable for a later run."""
    makers = {name: operation for operation in operations for name in operation.outputs}
    updates = {op.inputs["variable"]: op.outputs for op in operations if op.kind == "update"}
    needed, waiting = set(), list(results)
    while waiting:
        name = waiting.pop()
        if name not in needed and name in makers:
            needed.add(name)
            waiting += makers[name].reads + updates.get(name, [])
    return [operation for operation in operations if not needed.isdisjoint(operation.outputs)]


class Importer:
    def __init__(
        self, folder: Path, model: syntax.Syntax, options: ImportOptions, operations: list[Operation]
    ) -> None:
        self.builder = NnefBuilder()
        self.folder = folder
        self.quantisation = model.quantisation
        self.shapes = options.shapes
        self.updated = {op.inputs["variable"] for op in operations if op.kind == "update"}
        self.initial: dict[Tensor, Tensor] = {}
        self.named: set[Tensor] = set()

    def translate(self, operation: Operation) -> None:
        builder, call = self.builder, NnefCall(self.builder, operation)
        declarations: dict[str, Translation] = {
            "external": self._external,
            "variable": self._variable,
            "update": self._update,
        }
        made = (declarations.get(operation.kind) or OPERATIONS[operation.kind])(call)
        results = made if isinstance(made, list) else [made]
        if len(results) != len(operation.outputs):
            raise ModelError(f"it gives {len(results)} tensors, but {len(operation.outputs)} are named")
        for name, tensor in zip(operation.outputs, results, strict=True):
            entry = self.quantisation.get(name)
            if entry and operation.kind != "variable":
                tensor = quantisation.quantised(builder, tensor, entry["op-name"], entry)
            if tensor not in self.named:
                self.named.add(tensor)
                tensor.name = f"{name}:real" if entry and operation.kind == "external" else name
            builder.tensors[name] = tensor

    def _external(self, call: NnefCall) -> Tensor:
        """NNEF has no free dimensions, but lets whoever runs a graph change an input's sizes."""
        (name,), declared = call.operation.outputs, call["shape"]
        shape = self.shapes.get(name, declared)
        if len(shape) != len(declared):
            given = "x".join(map(str, shape))
            raise OptionError(
                f'--shape {name}={given} must have the rank of input "{name}", which is {declared}.'
            )
        require_size(shape)
        return self.builder.input(name, shape, call.dtype)

    def _variable(self, call: NnefCall) -> Tensor:
        builder, (name,) = self.builder, call.operation.outputs
        require_size(call["shape"])
        values, is_quantised = files.read_tensor(self.folder, call["label"], tuple(call["shape"]))
        entry = self.quantisation.get(name)
        if is_quantised and not entry:
            raise ModelError("its file is quantised, but graph.quant is missing or has no entry for it")
        if entry and values.dtype.kind in "iu" and call.dtype == FLOAT:
            tensor = quantisation.from_stored(builder, name, values, entry)
        elif values.dtype.kind == "f" and call.dtype != FLOAT:
            raise ModelError(f"it is declared {call.operation.generic}, but its file holds {values.dtype}")
        else:
            tensor = builder.constant(values, call.dtype, name=name)
            if call.dtype == INT32 and not np.array_equal(tensor.value, values):
                raise ModelError("its file holds integers past 32 bits, which is the limit for NNEF's")
            if entry:
                tensor = quantisation.quantised(builder, tensor, entry["op-name"], entry)
        if name not in self.updated:
            return tensor
        if tensor in builder.stored:
            tensor = builder.constant(evaluate(builder.nodes[-1], [builder.stored[tensor].value]))
        current = Tensor(name, tensor.shape, tensor.dtype)
        self.initial[current] = tensor
        return current

    def _update(self, call: NnefCall) -> Tensor:
        current, following = call.inputs
        if current not in self.initial:
            raise ModelError(f"{current} is no variable, or is updated twice")
        if current.shape != following.shape:
            raise ModelError(f"it cannot update {current} with {following}")
        self.builder.states.append(State(current, following, self.initial.pop(current).value))
        return following
