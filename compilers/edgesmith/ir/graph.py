"""Operators, nodes and graphs."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from edgesmith.ir.fixedpoint import Rounding
from edgesmith.ir.frames import Frames
from edgesmith.ir.ranges import Range, true_shape
from edgesmith.ir.tensor import COMPLEX, DOUBLE, Array, DType, Quant, Shape, Tensor
from edgesmith.ir.window import Span


class Op(ABC):
    """An operator, defined once: a frozen dataclass of attributes with its shape rule, meaning and cost.

    It has one output, unless it is a `MultiOutputOp`. Code that takes any node calls the `_outputs` methods.
    """

    # The output holds the first input's stored values, so it keeps that input's scale and zero point.
    keeps_quant: ClassVar[bool] = False
    # It works in place: its first input must be a state that nothing else reads, and its output the next value.
    updates_state: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return type(self).__name__

    @abstractmethod
    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        """The output's shape and type. Raises ModelError if the inputs do not fit."""

    @abstractmethod
    def evaluate(self, node: "Node", *values: Array) -> Array:
        """The reference result, in NumPy. The caller casts the result to the output's type."""

    def infer_outputs(self, *inputs: Tensor) -> list[tuple[Shape, DType]]:
        return [self.infer(*inputs)]

    def evaluate_outputs(self, node: "Node", *values: Array) -> Sequence[Array]:
        return [self.evaluate(node, *values)]

    @property
    def regions(self) -> tuple["Graph", ...]:
        """The graphs that an If or a While holds."""
        return ()

    def macs(self, node: "Node") -> int:
        return 0

    def uses_double(self, node: "Node") -> bool:
        """Whether it reads, computes or writes float64."""
        return any(tensor.dtype == DOUBLE for tensor in (*node.inputs, *node.outputs))

    def spans(self, node: "Node", axis: int) -> dict[int, Span] | None:
        """What a tile along this axis of the output reads, by input position; other inputs are read whole.

        None if the operator does not tile along that axis. `axis` is never the last one.
        """
        return None


class MultiOutputOp(Op):
    """An operator with any number of outputs. It is never fused or tiled if it has several."""

    @abstractmethod
    def infer_outputs(self, *inputs: Tensor) -> list[tuple[Shape, DType]]: ...

    @abstractmethod
    def evaluate_outputs(self, node: "Node", *values: Array) -> Sequence[Array]: ...

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (only,) = self.infer_outputs(*inputs)
        return only

    def evaluate(self, node: "Node", *values: Array) -> Array:
        (only,) = self.evaluate_outputs(node, *values)
        return only


@dataclass(eq=False, init=False)
class Node:
    op: Op
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    sources: tuple[str, ...]  # names of the nodes in the user's model that it came from

    def __init__(
        self,
        op: Op,
        inputs: tuple[Tensor, ...],
        outputs: Tensor | tuple[Tensor, ...],
        sources: tuple[str, ...] = (),
    ) -> None:
        self.op, self.inputs, self.sources = op, inputs, sources
        self.outputs = (outputs,) if isinstance(outputs, Tensor) else outputs

    @property
    def output(self) -> Tensor:
        """For code that knows the node to have exactly one."""
        assert len(self.outputs) == 1, f"{self} has {len(self.outputs)} outputs"
        return self.outputs[0]

    @property
    def name(self) -> str:
        return self.sources[0] if self.sources else self.outputs[0].name

    @property
    def macs(self) -> int:
        return self.op.macs(self)

    @property
    def uses_double(self) -> bool:
        return self.op.uses_double(self)

    def __repr__(self) -> str:
        return f'{self.op.title} "{self.name}"'


@dataclass(frozen=True)
class IoQuantisation:
    """held = round(value / scale + offset), with one pair for the array or one per index of `axis`."""

    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    axis: int | None = None
    rounding: Rounding = Rounding.EVEN  # of value / scale, where the offsets are whole


Detected = Literal["boxes", "classes", "scores", "count"]


@dataclass(frozen=True)
class Port:
    """An input or output. `source` is the array that the user's model names, `tensor` what the graph holds.

    They may differ in type (float16 is held as float32, and complex64 as its pairs), by an `io_quant`, and by a
    `permutation` (held = transpose(source, permutation)). The host converts between them.
    """

    source: Tensor
    tensor: Tensor
    io_quant: IoQuantisation | None = None
    permutation: Shape | None = None
    labels: tuple[str, ...] = ()  # where the model gives text: the array holds indices into these
    # False where the first axis is known not to be a batch, such as a sequence's steps.
    has_batch: bool = True
    classes: tuple[str, ...] = ()  # the user's names for the classes that it scores or numbers
    # An output's size along these depends on the data. Its shape is then a bound, with zeros as padding, and the
    # int32 output named `shape_port` holds its true shape.
    varying_axes: Shape = ()
    shape_port: str = ""
    # The name of each axis's `Range`, or None; empty if it has none. The true array is the start of each axis, and the
    # rest may hold anything. An output's are only named where a size is just that of one range.
    ranges: tuple[str | None, ...] = ()
    dimensions: tuple[str | None, ...] = ()  # of an input: the model's name for each free axis
    frames: Frames | None = None  # if the model is streamed
    sample_rate: int | None = None  # in Hz, of an input that is audio
    invariant: bool = False  # of an input: it stays the same over many runs, as `ir.prologue` describes
    detects: Detected | None = None  # of an output of a detector's last step

    @classmethod
    def of(cls, name: str, tensor: Tensor, dtype: DType | None = None, quant: Quant | None = None) -> "Port":
        shape = tensor.shape[:-1] if dtype == COMPLEX else tensor.shape
        return cls(Tensor(name, shape, dtype or tensor.dtype, quant or tensor.quant), tensor)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def held_ranges(self) -> tuple[str | None, ...]:
        """`ranges`, for the axes of `tensor`."""
        return (
            tuple(self.ranges[at] for at in self.permutation)
            if self.ranges and self.permutation
            else self.ranges
        )

    def held_shape(self, sizes: Mapping[str, int]) -> Shape:
        """Of an input's true array, given the size of each range."""
        return true_shape(self.tensor.shape, self.held_ranges, sizes)


@dataclass(frozen=True, eq=False)
class State:
    """A value that persists between runs: a run reads `current`, and `following` becomes the next run's."""

    current: Tensor
    following: Tensor
    initial: Array
    # It grows, and another state holds its length. Nothing past that is read, so a reset need not clear it.
    is_cache: bool = False


@dataclass(frozen=True)
class Directive:
    """How the user wants the layers of these source nodes to be scheduled. It never changes a result."""

    sources: tuple[str, ...]
    rows: int | None = None  # compute them this many rows a call
    fuse: bool = True  # as one block; if false, each in a block of its own


@dataclass
class Graph:
    """Nodes are in an order in which they can run. Passes return new graphs and change none."""

    nodes: list[Node]
    inputs: list[Port]
    outputs: list[Port]
    states: list[State] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know of the import or a pass
    directives: list[Directive] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)  # the device that the user wants for a source node
    is_classical: bool = False  # a support vector machine or a linear model, for which 8 bits are too few
    accepts_float32: bool = False  # the user has chosen float32 over exactness
    ranges: list[Range] = field(default_factory=list)  # a run is valid only with each size in its range
    varying_sources: Collection[str] = ()  # the source nodes whose work could follow a range or the data

    @property
    def given(self) -> list[Tensor]:
        """The tensors that exist when a run starts."""
        return [port.tensor for port in self.inputs] + [state.current for state in self.states]

    @property
    def results(self) -> list[Tensor]:
        """The tensors that must exist when a run ends."""
        return [port.tensor for port in self.outputs] + [state.following for state in self.states]

    @property
    def model_inputs(self) -> list[Port]:
        """Without the ports that hold the sizes of ranges, which follow them."""
        sizes = {each.tensor for each in self.ranges}
        return [port for port in self.inputs if port.tensor not in sizes]

    @property
    def model_outputs(self) -> list[Port]:
        """Without the ports that hold the true shapes of others."""
        added = {port.shape_port for port in self.outputs if port.varying_axes}
        return [port for port in self.outputs if port.name not in added]

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    def constants(self) -> list[Tensor]:
        """With those inside its regions."""
        own = (tensor for node in self.nodes for tensor in node.inputs if tensor.is_constant)
        inner = (x for node in self.nodes for region in node.op.regions for x in region.constants())
        return list(dict.fromkeys((*own, *inner)))

    def producers(self) -> dict[Tensor, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    def consumers(self) -> dict[Tensor, list[Node]]:
        """Each tensor's readers, each once. A tensor with none gives an empty list."""
        readers: dict[Tensor, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for tensor in dict.fromkeys(node.inputs):
                readers[tensor].append(node)
        return readers

    def sole_consumers(self) -> dict[Tensor, Node]:
        """The tensors that are not results and have exactly one reader, with that reader."""
        results = set(self.results)
        return {t: nodes[0] for t, nodes in self.consumers().items() if len(nodes) == 1 and t not in results}

    def check(self) -> None:
        """Assert that every tensor is made once, before its use, as its operator's rule says."""
        known = set(self.given)
        for node in self.nodes:
            for tensor in node.inputs:
                assert tensor.is_constant or tensor in known, f"{node} reads {tensor} before it is made"
            types = [(output.shape, output.dtype) for output in node.outputs]
            assert node.op.infer_outputs(*node.inputs) == types, f"{node} cannot give {node.outputs}"
            for output in node.outputs:
                assert output not in known and not output.is_constant, f"{output} is made twice"
                known.add(output)
        for tensor in self.results:
            assert tensor.is_constant or tensor in known, f"nothing makes {tensor}"
