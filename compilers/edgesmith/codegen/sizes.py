"""Sizes that follow from ranges, as expressions of the loop IR."""

import functools
import operator
from collections.abc import Callable

from edgesmith.codegen.expr import Expr, apply, clamp, number, select
from edgesmith.codegen.loops import Loops
from edgesmith.ir.extents.size import Size, Symbolic, Variable
from edgesmith.ir.tensor import INT32, INT64


def size_expression(loops: Loops, size: Size, load: Callable[[str], Expr]) -> Expr:
    """As int32. `load` gives a range's size by name; it is clamped to that range, so nothing can overflow."""
    dtype = INT32 if _fits_int32(size, set()) else INT64

    @functools.cache
    def of_variable(variable: Variable) -> Expr:
        if variable.range_name is not None:
            return loops.let(clamp(load(variable.range_name), variable.low, variable.high).to(dtype), "size")
        assert variable.function, "a size that depends on the data is not known before a run"
        value = apply(variable.function, *map(of_size, variable.operands))
        if variable.function in ("lt", "eq"):
            value = select(value, number(1, dtype), 0)
        return loops.let(value, "size", (variable.low, variable.high))

    def of_size(size: Size) -> Expr:
        if not isinstance(size, Symbolic):
            return number(size, dtype)
        terms = (
            functools.reduce(operator.mul, map(of_variable, monomial), number(factor, dtype))
            for monomial, factor in size.terms
        )
        return functools.reduce(operator.add, terms)

    return of_size(size).to(INT32)


def _fits_int32(size: Size, seen: set[Variable]) -> bool:
    """Whether each step on the way to it does."""
    if not isinstance(size, Symbolic):
        return abs(size) < 2**31
    reach = 0
    for monomial, factor in size.terms:
        new = set(monomial) - seen
        seen |= new
        if not all(_fits_int32(operand, seen) for variable in new for operand in variable.operands):
            return False
        reach += functools.reduce(operator.mul, (max(-x.low, x.high, 1) for x in monomial), abs(factor))
    return reach < 2**31
