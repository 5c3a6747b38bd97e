"""The limits on a model that an operator can set, by variables such as EDGESMITH_MAX_NODES."""

import functools
import os

from pydantic import Field, PositiveInt, ValidationError

from edgesmith.errors import OptionError
from edgesmith.options import Options, Size, describe

# Generated code indexes with 32-bit integers.
MAX_TENSOR_BYTES = 2**31 - 1


class Limits(Options):
    nodes: PositiveInt = Field(default=100_000, alias="EDGESMITH_MAX_NODES")
    tensor_bytes: Size = Field(
        default=MAX_TENSOR_BYTES, le=MAX_TENSOR_BYTES, alias="EDGESMITH_MAX_TENSOR_BYTES"
    )
    unpacked_bytes: Size = Field(default=8 * 2**30, alias="EDGESMITH_MAX_UNPACKED_BYTES")


_VARIABLES = [str(field.alias) for field in Limits.model_fields.values()]


def limits() -> Limits:
    return _parsed(*map(os.environ.get, _VARIABLES))


@functools.cache
def _parsed(*values: str | None) -> Limits:
    try:
        return Limits.model_validate(
            {name: value for name, value in zip(_VARIABLES, values, strict=True) if value}
        )
    except ValidationError as error:
        raise OptionError(f"Bad setting: {describe(error)}.") from None
