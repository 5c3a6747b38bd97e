"""Collects an operator's loops. Their scalars are tensors of no axes, so element-wise layers work on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from edgesmith.formats.nnl import index_checks
from edgesmith.formats.nnl.faults import MAX_LOOPS, MAX_TERMS, MAX_WORK, Fault, Place
from edgesmith.formats.nnl.network import Network
from edgesmith.formats.nnl.values import Value, as_array, describe
from edgesmith.ir import Builder, DType, Node, Op, Quant, Shape, Tensor, ops
from edgesmith.ir.ops.custom import Nest, Store
from edgesmith.ir.ops.terms import Apply, Bounds, Constant, Counter, Fold, FoldKind, Read, Term, ordered
from edgesmith.ir.tensor import BOOL, DOUBLE, FLOAT, INT32, limits

_SCALAR_OPS = (ops.Unary, ops.Binary, ops.Select, ops.Clamp, ops.Cast, ops.RoundFloat)
_ONE_BY_ONE = "In loops, read one element at a time, as x[b, i, j, c]. Call other layers outside them."


@dataclass(frozen=True)
class Output:
    name: str
    shape: Shape
    dtype: DType
    place: Place


class OperatorLoops(Builder):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.output: Output | None = None
        self._terms: dict[Tensor, Term] = {}
        self._labels: dict[Counter, tuple[str, int]] = {}
        self._open: list[Counter] = []
        self._depth = 0
        self._read: dict[Tensor, tuple[int, Tensor]] = {}  # each input's position, and its real values
        self._stores: dict[Store, Place] = {}

    def add(self, op: Op, *inputs: Tensor, quant: Quant | None = None, name: str = "") -> Tensor:
        if all(x.is_constant for x in inputs):
            return self.network.add(op, *inputs, quant=quant, name=name)
        if not isinstance(op, _SCALAR_OPS):
            raise Fault("this layer does not work inside loops", _ONE_BY_ONE)
        inputs = self._promoted(op, inputs)
        arguments = tuple(map(self.term, inputs))
        node = Node(op, inputs, Tensor("", *op.infer(*inputs)))
        return self._scalar(
            Apply(node.output.dtype, index_checks.bounds_of(node, arguments), node, arguments)
        )

    def term(self, value: Value, beside: DType | None = None) -> Term:
        """A plain number keeps all its digits `beside` float64."""
        wide = DOUBLE if beside is not None and beside == DOUBLE else None
        x = value if isinstance(value, Tensor) else self.constant(as_array(value, wide), wide)
        if x.rank:
            raise Fault(f"{describe(x)} is not one number", _ONE_BY_ONE)
        if x in self._terms:
            return self._terms[x]
        if x.is_constant:
            return Constant(x.dtype, (x.value.item(),) * 2 if x.dtype.kind in "iu" else None, x.value)
        return self._terms[self.read(x, [])]

    @contextmanager
    def counting(self, name: str, values: range) -> Iterator[tuple[Tensor, Counter]]:
        """A loop's variable. One that has a single value is a constant, and opens no loop."""
        if values.start < -(2**30) or values.stop > 2**30 or self._depth >= MAX_LOOPS:
            cause = f"this loop is over the limits: bounds within 2^30, and {MAX_LOOPS} loops in each other"
            raise Fault(cause, "Use fewer or shorter loops.")
        counter = Counter(INT32, (0, len(values) - 1), len(values))
        self._labels[counter] = name, values.start
        outer, self._depth = self._open, self._depth + 1
        if len(values) == 1:
            variable = self.constant(values.start, INT32)
        else:
            self._open, variable = [*outer, counter], self._scalar(counter)
            variable = self.binary("add", variable, values.start) if values.start else variable
        yield variable, counter
        self._open, self._depth = outer, self._depth - 1

    def fold(self, kind: FoldKind, counter: Counter, body: Value) -> Tensor:
        term = self.term(body)
        term = self._converted(term, INT32) if term.dtype == BOOL else term
        return self._scalar(
            Fold(term.dtype, term.bounds if kind in ("min", "max") else None, kind, counter, term)
        )

    def index(self, value: Value, size: int, what: str, advice: str | None) -> Term:
        """Without `advice`, it may be out of range."""
        term = self.term(value)
        if term.dtype != INT32:
            raise Fault(f"an index is int32, not {term.dtype}", "Divide with //, or write cast(i, int32).")
        if advice:
            index_checks.require_in_range(term, size, what, advice, self._labels)
        return term

    def read(self, x: Tensor, index: Sequence[Term], outside: Value = None) -> Tensor:
        """A quantised tensor gives its real values, and narrow integers give int32."""
        if x in self._terms:
            return x
        if x not in self._read:
            real = self.network.add(ops.Dequantize(), x) if x.quant else x
            # NumPy saves float64 by default, which must not widen a float32 operator.
            narrows = x.is_constant and x.is_float and self.output and self.output.dtype == FLOAT
            self._read[x] = len(self._read), self.network.cast(real, FLOAT) if narrows else real
        position, real = self._read[x]
        if not x.size or (real.dtype.kind in "iu" and limits(real.dtype)[1] >= 2**31):
            raise Fault(
                f"loops cannot read {describe(x)}", "Give one that is not empty, cast to int32 if wider."
            )
        dtype = INT32 if real.dtype.kind in "iu" else real.dtype
        fallback = None if outside is None else self._converted(self.term(outside, dtype), dtype)
        bounds: Bounds | None = None
        if dtype == INT32:
            ends = [*((real.value.min(), real.value.max()) if real.is_constant else limits(real.dtype))]
            ends += (fallback.bounds or limits(INT32)) if fallback else ()
            bounds = int(min(ends)), int(max(ends))
        return self._scalar(Read(dtype, bounds, position, tuple(index), fallback))

    def write(self, index: Sequence[Term], value: Value, place: Place) -> None:
        assert self.output
        term = self._converted(self.term(value, self.output.dtype), self.output.dtype)
        self._stores[Store(tuple(self._open), tuple(index), term)] = place
        self._require_room()

    def finished(self, name: str) -> Tensor:
        """Add the operator to the network."""
        output, inputs = self.output, [real for _, real in self._read.values()]
        assert output
        index_checks.require_written_once(output.name, output.shape, self._stores, output.place, self._labels)
        nest = Nest(tuple((x.shape, x.dtype) for x in inputs), tuple(self._stores))
        if sum(times for _, times in nest.executions()) > MAX_WORK:
            cause = f"its loops are over the limit of {MAX_WORK:,} operations"
            raise Fault(cause, "Shorten them, or use a built-in layer.", output.place)
        if len(nest.stores) == 1 and (y := self._element_wise(nest.stores[0], output.shape, inputs)):
            return y
        return self.network.add(ops.Custom(name, output.shape, output.dtype, nest), *inputs)

    def _element_wise(self, store: Store, shape: Shape, inputs: list[Tensor]) -> Tensor | None:
        """Builds an operator that reads only where it writes from ordinary nodes, which can be fused and quantised."""
        network, terms = self.network, ordered([store.value])
        reads = [term for term in terms if isinstance(term, Read)]
        for read in reads:
            sizes = inputs[read.position].shape
            axes = zip(read.index[::-1], sizes[::-1], store.index[::-1], shape[::-1], strict=False)
            aligned = all(size == 1 or (at is to and size == whole) for at, size, to, whole in axes)
            if read.outside or len(sizes) > len(shape) or not aligned:
                return None
        needed = {store.value}
        for term in reversed(terms):
            needed.update(term.arguments if term in needed and isinstance(term, Apply) else ())
        if any(isinstance(term, Counter | Fold) for term in needed):
            return None
        whole: dict[Term, Tensor] = {}
        for term in filter(needed.__contains__, terms):
            if isinstance(term, Apply):
                whole[term] = network.add(term.node.op, *(whole[argument] for argument in term.arguments))
            elif isinstance(term, Read):
                whole[term] = network.cast(inputs[term.position], term.dtype)
            else:
                assert isinstance(term, Constant)
                whole[term] = network.constant(term.value, term.dtype)
        return network.broadcast(whole[store.value], shape)

    def _converted(self, term: Term, dtype: DType) -> Term:
        if term.dtype.kind == "f" and dtype.kind != "f":
            raise Fault(f"a float cannot stand for {dtype}", f"Write cast(round(value), {dtype}).")
        x = self.constant(term.value, term.dtype) if isinstance(term, Constant) else self._scalar(term)
        return self.term(self.cast(x, dtype))

    def _scalar(self, term: Term) -> Tensor:
        # Caching each term's counters as it is made avoids a deep recursion later.
        assert term.counters is not None
        x = Tensor("", (), term.dtype)
        self._terms[x] = term
        self._require_room()
        return x

    def _require_room(self) -> None:
        if len(self._terms) + len(self._stores) > MAX_TERMS:
            cause = f"its loops are over the limit of {MAX_TERMS:,} terms"
            raise Fault(cause, '"for" repeats code. Use sum(... for ...) or "parallel", which are loops.')
