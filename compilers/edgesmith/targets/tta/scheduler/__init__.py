"""Turns sequential code into moves, for any valid machine.

A basic block is list scheduled in two orders, then once more with each producer just in time, and its delay slots
are filled. An innermost loop is modulo scheduled, from the least interval that the units, buses and recurrences
allow; its invariant operands are written once, and its prologue and epilogue overlap the code around it. Buses are
assigned by bipartite matching. Without `hwloop` a loop takes a counter and a guarded jump, without `call` a jump,
and without a wide immediate `shl` and `ior`.
"""

from edgesmith.targets.tta.scheduler.code import Code, Operand, Variable
from edgesmith.targets.tta.scheduler.driver import schedule

__all__ = ["Code", "Operand", "Variable", "schedule"]
