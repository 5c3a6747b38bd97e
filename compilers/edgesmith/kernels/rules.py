"""Support rules, the refusals that they produce, and the tables that list them.

A rule is one function. Its docstring completes "... takes", and it returns the offending value, or None:

    @rule()
    def small_stride(node: Node) -> str | None:
        '''strides of 1 to 4.'''
        return f"stride {stride(node)}" if stride(node) > 4 else None

The docstring alone goes into the operator table. With the value it is the message:
"Stride 5: this target takes strides of 1 to 4."
"""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from edgesmith.ir import Op
from edgesmith.report.placement import RefusalKind

S = TypeVar("S")  # what a rule checks: a node for an accelerator, a layer for a kernel

FOREVER = sys.maxsize


@dataclass(frozen=True)
class Refusal:
    """Why a target or a kernel does not take a node."""

    kind: RefusalKind
    requirement: str  # a clause, the same for every node that is refused for this cause
    found: str = ""  # this node's offending value
    advice: str = ""  # a sentence
    level: str | None = None  # the least hardware preset that would take the node

    @property
    def reason(self) -> str:
        """Whole sentences, for the user."""
        cause = f"{self.found}: {self.requirement}" if self.found else self.requirement
        return f"{cause[0].upper()}{cause[1:]}. {self.advice}".rstrip()


@dataclass(frozen=True)
class Rule(Generic[S]):
    violation: Callable[[S], str | None]
    advice: str = ""
    until: int = FOREVER  # the first API level at which the rule no longer applies
    waiver: str = ""  # the flag with which the user accepts other arithmetic instead

    @cached_property
    def wording(self) -> str:
        return " ".join((inspect.getdoc(self.violation) or "").split()).rstrip(".")

    def holds(self, subject: S) -> bool:
        return self.violation(subject) is None

    def refusal(self, subject: S, taker: str) -> Refusal | None:
        """`taker` is the subject of the message, such as "the pool kernel"."""
        if (found := self.violation(subject)) is None:
            return None
        return Refusal("constraint", f"{taker} takes {self.wording}", found, self.advice)


def rule(
    *, advice: str = "", until: int = FOREVER, waiver: str = ""
) -> Callable[[Callable[[S], str | None]], Rule[S]]:
    return lambda violation: Rule(violation, advice, until, waiver)


def first_refusal(rules: Iterable[Rule[S]], subject: S, taker: str) -> Refusal | None:
    """Rules are checked in order, so each may assume that the earlier ones hold."""
    return next(filter(None, (each.refusal(subject, taker) for each in rules)), None)


@dataclass(frozen=True)
class SupportRow:
    """A kernel, a routine or a lowering, and the nodes that it takes."""

    name: str
    heads: tuple[type[Op], ...]
    rules: Sequence[Rule[Any]]
    details: Mapping[str, str] = field(default_factory=dict)  # further cells, by column heading


@dataclass(frozen=True)
class SupportTable:
    """A target's part of the generated operator table."""

    title: str
    common_rules: Sequence[Rule[Any]]  # of every row
    rows: Sequence[SupportRow]
    fallback: str  # in a word, what becomes of the nodes that no row takes
