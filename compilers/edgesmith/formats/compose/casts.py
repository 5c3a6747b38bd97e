"""Casts to the types that files name, which a graph may hold in a wider one."""

from edgesmith.ir import Builder, DType, Tensor, ops
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.tensor import held_dtype, limits


def cast(builder: Builder, x: Tensor, dtype: DType, saturate: bool = False) -> Tensor:
    """A cast to a narrow float rounds by way of float32, as runtimes do. `saturate` clamps floats to the range."""
    if saturate and x.is_float and dtype.kind in "iu":
        least, greatest = limits(dtype)
        # A float may not hold the greatest integer, so that is selected after the cast. So it is for NaN, as in
        # LiteRT.
        whole = builder.cast(builder.clamp(x, float(least)), dtype)
        return builder.select(builder.binary("lt", x, float(greatest + 1)), whole, greatest)
    y = builder.cast(x, held_dtype(dtype))
    if dtype.name not in NARROW_FLOATS:
        return y
    op = ops.RoundFloat(dtype.name)
    if saturate:
        y = builder.clamp(y, -float(op.info.max), float(op.info.max))
    # Every float of 16 bits holds every integer of 8.
    is_exact = x.dtype.itemsize == 1 and dtype.itemsize == 2
    return y if is_exact else builder.add(op, y)
