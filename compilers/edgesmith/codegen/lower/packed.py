"""Products and look-ups on packed weights, which are decoded as they are read."""

from collections.abc import Callable
from dataclasses import dataclass

from edgesmith.codegen.expr import Expr, apply, call, clamp, number, select
from edgesmith.codegen.loops import Loops, Memory
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.encoding import BlockEncoding
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT, INT16, INT32

# An int32 holds the sum of this many products of two differences of bytes.
_LONGEST_SUM = 2**15


def from_half(loops: LayerLoops, stored: Expr) -> Expr:
    """A finite float16's value, from its bits. It makes no subnormal float, which some processors flush."""
    bits = loops.let(stored.to(INT32), "half")
    exponent = loops.let(apply("shr", bits, 10) & number(31), "exponent")
    fraction = (bits & number(1023)) + select(exponent > 0, 1024, 0)
    power = call("from_signed_bits", FLOAT, apply("shl", apply("max", exponent, 1) + 102, 23))
    size = loops.let(fraction.to(FLOAT) * power)
    return select(bits > 0x7FFF, 0 - size, size)


@dataclass(frozen=True)
class _Matrix:
    loops: LayerLoops
    encoding: BlockEncoding
    codes: Memory
    scales: Memory
    zero_points: Memory | None = None

    @classmethod
    def of(cls, op: ops.PackedOp, node: Node, loops: LayerLoops) -> "_Matrix":
        return cls(loops, op.encoding, *(loops.table(x.value) for x in op.constants(node.inputs)))

    def scale(self, row: Expr, block: Expr) -> Expr:
        stored = self.scales[[row, block]]
        return self.loops.let(stored if stored.dtype == FLOAT else from_half(self.loops, stored), "scale")

    def zero_point(self, row: Expr, block: Expr) -> Expr:
        """A float if it is stored as one, or else an int32."""
        if self.zero_points is None:
            return number(self.encoding.middle)
        stored = self.zero_points[[row, block]]
        return self.loops.let(stored if stored.dtype == FLOAT else stored.to(INT32), "zero")

    def each_step(
        self,
        row: Expr,
        block: Expr,
        size: int,
        body: Callable[[list[tuple[Expr, Expr]]], None],
        parallel: bool,
    ) -> None:
        """Loops over a block's bytes. `body` gets the place of each weight in one, and its code less the zero point."""
        loops, zero, in_byte = self.loops, self.zero_point(row, block), 8 // self.encoding.bits

        def unpack(offset: Expr, count: int) -> None:
            at = block * (self.encoding.block // in_byte) + offset
            byte = loops.let(self.codes[[row, at]].to(INT32), "byte")
            codes = [byte] if in_byte == 1 else [byte & number(15), apply("shr", byte, 4)]
            body(
                [(at * in_byte + part, code.to(zero.dtype) - zero) for part, code in enumerate(codes[:count])]
            )

        if whole := size // in_byte:
            with loops.loop(0, whole, parallel) as offset:
                unpack(offset, in_byte)
        if size % in_byte:
            unpack(number(whole), 1)


def _each_block(loops: Loops, depth: int, block: int, body: Callable[[Expr, int], None]) -> None:
    """`body` gets a block's number and size: in a loop over the whole ones, and then for a short last one."""
    whole, rest = divmod(depth, block)
    with loops.loop(0, whole) as at:
        body(at, block)
    if rest:
        body(number(whole), rest)


def quantiser(
    loops: Loops,
    kind: Activations,
    size: int,
    x: Callable[[Expr], Expr],
    given: Memory | None,
    peak_step: int = 127,
) -> tuple[Expr, Expr, Callable[[Expr], Expr]]:
    """For `size` activations: their scale, their zero point, and what gives a value's step less that."""

    def extreme(function: str, term: Callable[[Expr], Expr]) -> Expr:
        found = loops.mutable(number(0, FLOAT), function)
        with loops.loop(0, size) as k:
            loops.assign(found, apply(function, found, term(x(k))))
        return found

    zero: Expr = number(0)
    if kind == Activations.GIVEN:
        assert given
        scale, zero = loops.let(given[0], "scale"), loops.let(call("steps_even", INT32, given[1]), "zero")
    elif kind.is_symmetric:
        peak = extreme("max", lambda value: apply("abs", value))
        scale = peak / peak_step
        inverse = loops.let(select(peak > 0, number(peak_step, FLOAT) / peak, 0), "inverse")
    else:
        low = extreme("min", lambda value: value)
        span = loops.let(extreme("max", lambda value: value) - low, "span")
        scale = loops.let(select(apply("eq", span, 0), 1, span / 255), "scale")
        inverse = loops.let(number(1, FLOAT) / scale, "inverse")
        zero = loops.let(call("steps_away", INT32, -128 - low / scale), "zero")

    def step_of(value: Expr) -> Expr:
        if kind == Activations.GIVEN:
            step = call("steps_even", INT32, value / scale) + zero
        elif kind == Activations.ROW_RANGES:
            step = call("steps_away", INT32, zero.to(FLOAT) + value * inverse)
        else:
            step = call("steps_even" if kind == Activations.BLOCKS else "steps_away", INT32, value * inverse)
        return clamp(step, -peak_step - 1, peak_step) - zero

    return scale, zero, step_of


def quantise_row(
    loops: Loops,
    kind: Activations,
    width: int,
    x: Callable[[Expr], Expr],
    given: Memory | None,
    steps: Memory,
    scales: Memory,
    peak_step: int = 127,
) -> Expr:
    """Stores one row's steps less their zero point, and a scale for each `width` of them. Gives the zero point."""
    zero: Expr = number(0)

    def quantise(block: Expr, size: int) -> None:
        nonlocal zero
        scale, zero, step_of = quantiser(loops, kind, size, lambda k: x(block * width + k), given, peak_step)
        loops.assign(scales[block], scale)
        with loops.loop(0, size, parallel=True) as k:
            loops.assign(steps[block * width + k], step_of(x(block * width + k)).to(INT16))

    _each_block(loops, steps.shape[0], width, quantise)
    return zero


@lower_head.register
def _packed_dense(op: ops.PackedDense, node: Node, loops: LayerLoops) -> None:
    encoding, matrix = op.encoding, _Matrix.of(op, node, loops)
    x, bias = loops.input(node, 0), loops.input(node, op.bias_position)
    is_float, by_blocks = op.activations == Activations.FLOAT, op.activations == Activations.BLOCKS
    has_whole_steps = matrix.zero_points is None or matrix.zero_points.dtype != FLOAT
    dtype = INT32 if not is_float and has_whole_steps and encoding.block <= _LONGEST_SUM else FLOAT
    with loops.each_output(skip=[node.output.rank - 1]) as index:
        outer = index[:-1]
        if not is_float:
            steps = loops.reserve_scratch(encoding.depth, INT16, "job", (-255, 255))
            scales = loops.reserve_scratch(encoding.blocks if by_blocks else 1, FLOAT, "job")
            given = loops.input(node, op.bias_position + 1) if op.activations == Activations.GIVEN else None
            quantise_row(
                loops, op.activations, op.activation_block, lambda k: x[[*outer, k]], given, steps, scales
            )
        with loops.loop(0, bias.shape[0], parallel=True) as row:
            total = loops.mutable(bias[row])

            def add_block(block: Expr, size: int) -> None:
                dot = loops.mutable(number(0, dtype), "dot")

                def add_byte(weights: list[tuple[Expr, Expr]]) -> None:
                    first, *others = (
                        (x[[*outer, k]] if is_float else steps[k].to(dtype)) * step.to(dtype)
                        for k, step in weights
                    )
                    loops.assign(dot, dot + sum(others, first))

                matrix.each_step(row, block, size, add_byte, parallel=False)
                scale = matrix.scale(row, block)
                scale = scale if is_float else scale * scales[block if by_blocks else 0]
                loops.assign(total, total + dot.to(FLOAT) * scale)

            _each_block(loops, encoding.depth, encoding.block, add_block)
            loops.write([*outer, row], total)


@lower_head.register
def _packed_gather(op: ops.PackedGather, node: Node, loops: LayerLoops) -> None:
    indices, matrix = loops.input(node, 0), _Matrix.of(op, node, loops)
    with loops.each_output(skip=[node.output.rank - 1]) as index:
        row = loops.checked(indices[index[:-1]], matrix.codes.shape[0])

        def decode(block: Expr, size: int) -> None:
            scale = matrix.scale(row, block)

            def write(weights: list[tuple[Expr, Expr]]) -> None:
                for k, step in weights:
                    loops.write([*index[:-1], k], step.to(FLOAT) * scale)

            matrix.each_step(row, block, size, write, parallel=True)

        _each_block(loops, op.encoding.depth, op.encoding.block, decode)
