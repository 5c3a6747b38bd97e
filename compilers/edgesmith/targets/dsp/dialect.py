"""The loop IR's vectors on HVX, which has integers only."""

import math
from pathlib import Path

from edgesmith.codegen.expr import Apply, Expr, Number, VectorLoad
from edgesmith.codegen.vector.dialect import FIXED_POINT, HEADER, INTEGERS, Dialect, Saturation, filled
from edgesmith.ir import DType
from edgesmith.ir.tensor import INT8

_NAMES = ("es_hvx.h", "es_hvx_requant.h", "es_hvx_bytes.h", "es_hvx_vector.h")


class Hvx(Dialect):
    name, lanes, unroll = "hvx", 32, 2
    headers = (HEADER, *(Path(__file__).parent / "include" / name for name in _NAMES))
    routines = FIXED_POINT | {"lookup"}
    dtypes = INTEGERS
    long_turn = 96  # it runs in order, so only a second vector fills the gaps in a chain
    pack_instructions = 8  # with its masked store and the loads that it shares
    lookup_instructions = 12

    def copy(self, target: str, source: str, size: int) -> str:
        return f"es_copy_bytes({target}, {source}, {size});"

    def readable(self, load: VectorLoad) -> str:
        """The arena and the weights end with spare bytes."""
        return self.address(load.array, load.index, load.offset)

    def widening_load(self, load: VectorLoad, routine: str) -> str:
        """The vectors that one register of narrow elements fills share its load."""
        within = load.offset % self.lanes_for(load.dtype.itemsize)
        return (
            f"{routine}({self.address(load.array, load.index, load.offset - within)}, {within // self.lanes})"
        )

    def operation(self, expr: Apply) -> str:
        """Clang would turn a product that is then shifted into a slower one of 64 bits."""
        is_shift = any(isinstance(x, Number) and math.frexp(x.value)[0] == 0.5 for x in expr.arguments)
        if expr.function != "mul" or expr.lanes != self.lanes or is_shift:
            return super().operation(expr)
        return f"es_multiply_words({', '.join(self.argument(x, self.lanes) for x in expr.arguments)})"

    def routine(self, expr: Apply) -> str:
        if expr.function in ("rescale_away", "rescale_even"):
            return f"es_round_words({self._halves(expr, negatives=True)})"
        return super().routine(expr)

    def pack(self, saturation: Saturation, dtype: DType) -> str:
        """A rescaling's last rounding is done on 16-bit lanes, where it also adds the zero point."""
        negatives = saturation.low < saturation.offset
        halves = [self._halves(value, negatives) for value in saturation.values]
        if dtype != INT8 or not all(halves):
            return super().pack(saturation, dtype)
        vectors = ", ".join(filled(halves, 4))
        return f"es_narrow_in_turn({vectors}, {saturation.offset}, {saturation.low}, {saturation.high})"

    def _halves(self, expr: Expr, negatives: bool) -> str:
        """The first stage of es_hvx_requant.h, or nothing if the expression is no rescaling."""
        if not (isinstance(expr, Apply) and expr.function.startswith("rescale_") and expr.lanes > 1):
            return ""
        x, mantissa, exponent = (self.vector(argument, self.lanes) for argument in expr.arguments)
        rounding = expr.function.removeprefix("rescale_").replace("positive", "twice")
        bounds = expr.arguments[2].bounds
        raises = not bounds or bounds[1] > (-1 if rounding == "twice" else -2)
        needs = " | ".join(["ES_NEGATIVES"] * negatives + ["ES_RAISES"] * raises) or "0"
        shift = f"-1 - {exponent}" if rounding == "twice" else f"es_shift_for_once({exponent})"
        return f"es_halves_{rounding}({x}, {mantissa}, {shift}, {needs})"
