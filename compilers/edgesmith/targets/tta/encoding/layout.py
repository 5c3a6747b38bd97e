"""An encoding: where each field of an instruction lies, and what its codes mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from edgesmith.targets.tta.assembly import Terminal
from edgesmith.targets.tta.machine import Guard, Machine, Template


def bits_for(count: int) -> int:
    """The bits needed to number this many choices."""
    return max(count - 1, 0).bit_length()


@dataclass(frozen=True)
class Choice:
    """From the top of its field: `head`, unused bits, `body` down to bit `body_at`, unused bits, and an index.

    The index picks one of `terminals`, or is the immediate itself.
    """

    kind: Literal["empty", "immediate", "terminals", "bridge"]
    index_bits: int = 0
    terminals: tuple[Terminal, ...] = ()
    signed: bool = False
    head: str = ""
    body: str = ""
    body_at: int = 0

    def pattern(self, width: int) -> str:
        low = self.body + "X" * (self.body_at - self.index_bits) + "I" * self.index_bits
        return self.head + "X" * (width - len(self.head) - len(low)) + low


@dataclass(frozen=True)
class Field:
    width: int
    choices: tuple[Choice, ...]

    @cached_property
    def codes(self) -> dict[Terminal | str, int]:
        """The bits of each terminal, and of the other kinds of choice with an index of 0."""
        codes: dict[Terminal | str, int] = {}
        for choice in self.choices:
            fixed = int("0" + choice.pattern(self.width).replace("X", "0").replace("I", "0"), 2)
            codes[choice.kind] = fixed
            codes |= {terminal: fixed | index for index, terminal in enumerate(choice.terminals)}
        return codes

    @cached_property
    def immediate(self) -> Choice | None:
        return next((choice for choice in self.choices if choice.kind == "immediate"), None)


@dataclass(frozen=True)
class Slot:
    """Guard, source and destination, from the top; above them, padding if a long immediate needs more."""

    name: str
    guards: tuple[Guard, ...] = ()
    source: Field = Field(0, ())
    destination: Field = Field(0, ())
    long_immediate_bits: int = 0

    @property
    def guard_bits(self) -> int:
        return bits_for(len(self.guards))

    @cached_property
    def width(self) -> int:
        return max(self.guard_bits + self.source.width + self.destination.width, self.long_immediate_bits)


@dataclass(frozen=True)
class Encoding:
    """From the top: template selector, register index fields, buses and immediate slots, each from last to first.

    A sparse one has a bit for each slot before the slots, in their order, and leaves out those that are empty.
    Jumps count instructions, so its binary begins with a table of their starts, of `start_bits` each.
    """

    machine: Machine
    buses: tuple[Slot, ...]
    immediate_slots: tuple[Slot, ...]
    templates: dict[str, dict[str, Template]]
    sparse: bool = False
    start_bits: int = 0

    @property
    def selector_bits(self) -> int:
        return bits_for(len(self.templates))

    @cached_property
    def slots_from_top(self) -> tuple[Slot, ...]:
        return (*reversed(self.buses), *reversed(self.immediate_slots))

    def indexed_units(self, template: str) -> list[str]:
        """The immediate unit whose register each index field picks, under this template."""
        return [name for name in self.templates[template] if self.machine.files[name].size > 1]

    @cached_property
    def index_fields(self) -> tuple[int, ...]:
        widths: dict[int, int] = {}
        for template in self.templates:
            for at, name in enumerate(self.indexed_units(template)):
                widths[at] = max(widths.get(at, 0), bits_for(self.machine.files[name].size))
        return tuple(widths.values())

    @property
    def width(self) -> int:
        """The bits of the longest instruction."""
        slots = sum(slot.width + self.sparse for slot in self.slots_from_top)
        return self.selector_bits + sum(self.index_fields) + slots

    def describe(self) -> dict[str, Any]:
        """A specification for a decoder. In a pattern, X is an unused bit and I a bit of the index."""
        templates = [
            {
                "name": name,
                "slots": {unit: dict(template.slots) for unit, template in written.items()},
                "index_fields": self.indexed_units(name),
            }
            for name, written in self.templates.items()
        ]
        return {
            "width": self.width,
            "sparse": self.sparse,
            "start_bits": self.start_bits,
            "selector_bits": self.selector_bits,
            "index_field_bits": list(self.index_fields),
            "templates": templates,
            "slots_from_top": [_describe_slot(slot) for slot in self.slots_from_top],
        }


def _describe_slot(slot: Slot) -> dict[str, Any]:
    return {
        "name": slot.name,
        "width": slot.width,
        "guard": {"width": slot.guard_bits, "codes": list(map(str, slot.guards))},
        "source": _describe_field(slot.source),
        "destination": _describe_field(slot.destination),
    }


def _describe_field(field: Field) -> dict[str, Any]:
    def meaning(choice: Choice) -> str | list[str]:
        if choice.kind == "immediate":
            return "signed immediate" if choice.signed else "unsigned immediate"
        return list(map(str, choice.terminals)) if choice.kind == "terminals" else choice.kind

    return {
        "width": field.width,
        "codes": {choice.pattern(field.width): meaning(choice) for choice in field.choices},
    }
