"""Turns sequential code into moves, for any valid machine."""

from edgesmith.targets.tta.scheduler.code import Code, Operand, Variable
from edgesmith.targets.tta.scheduler.driver import schedule

__all__ = ["Code", "Operand", "Variable", "schedule"]
