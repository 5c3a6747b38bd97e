"""A `Requant` as version 1 of the format stores it."""

import numpy as np

from edgesmith.codegen.lower.elementwise import scaling
from edgesmith.ir import Array, Requant, Rounding
from edgesmith.targets.dsp.dialect import raises, shifts
from edgesmith.targets.dsp.loadable.records import LayerRecord, RoundingId

# From 2^8 up, a factor saturates a byte for any sum but zero.
_SATURATING_EXPONENT = 9


def factors(requant: Requant, channels: int) -> Array:
    """[channel, column]: the mantissa and the shift."""
    mantissas, exponents = scaling(requant)
    stored = np.where(mantissas, shifts(exponents, requant.rounding, _SATURATING_EXPONENT), 0)
    return np.broadcast_to(np.column_stack([mantissas, stored]), (channels, 2))


def with_requant(record: LayerRecord, requant: Requant) -> LayerRecord:
    rounding = RoundingId[requant.rounding.name]
    if requant.rounding == Rounding.TWICE and raises(requant):
        rounding = RoundingId.TWICE_RAISED
    return record._replace(
        rounding=rounding, zero_point=requant.zero_point, low=requant.low, high=requant.high
    )
