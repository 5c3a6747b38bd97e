"""The layers of an int8 graph that compute more finely."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from edgesmith.ir import Node


class Precision(IntEnum):
    INT8 = 0
    INT16 = 1  # with int8 weights
    FLOAT = 2


@dataclass(frozen=True)
class Precisions:
    """Source nodes that are `kept` take cheap neighbours into float with them. `raised` nodes change alone."""

    kept: tuple[str, ...] = ()
    raised: frozenset[tuple[str, Precision]] = frozenset()  # each by the name of its first output

    def of(self, node: Node) -> Precision:
        return self._by_name.get(node.outputs[0].name, Precision.INT8)

    @cached_property
    def _by_name(self) -> Mapping[str, Precision]:
        return dict(self.raised)
