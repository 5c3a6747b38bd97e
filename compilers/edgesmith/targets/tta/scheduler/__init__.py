"""Turns sequential code into moves."""

from edgesmith.targets.tta.scheduler.code import Code, Operand, Variable

__all__ = ["Code", "Operand", "Variable"]
