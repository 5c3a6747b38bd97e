"""Sizes that depend on the data.

A tensor's shape is an upper bound. While a model is imported, an axis may also have an extent: its true size, as an
expression of run-time integers. What lies past the extent is padding, and may hold anything. `ExtentBuilder` carries
extents through each operator that has a rule, adds the masks and checks that keep padding out of every result, and
refuses the other operators. So passes and targets get an ordinary, static graph.

A dimension with a range is an extent that is known before a run. `liveness` finds, on the finished graph, how much of
each tensor such a run needs.
"""

from edgesmith.ir.extents import windows
from edgesmith.ir.extents.builder import ExtentBuilder
from edgesmith.ir.extents.size import Size

__all__ = ["ExtentBuilder", "Size", "windows"]
