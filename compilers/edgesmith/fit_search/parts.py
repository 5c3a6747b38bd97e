"""The hardware that a search tries, from the smallest to the largest."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edgesmith.errors import OptionError
from edgesmith.registry import specs
from edgesmith.targets import get_target
from edgesmith.targets.parts import PartSize

MOST_PARTS = 256
# A search goes on for this many classes beyond that of the first part that is enough.
FURTHER_CLASSES = 1

Description = str | dict[str, Any]
# A target, with a preset or a description. None stands for the presets that the target suggests.
Choice = tuple[str, Description | None]


@dataclass(frozen=True, eq=False)
class Part:
    target: str
    hardware: Description
    name: str
    size: PartSize
    is_named: bool  # the user asked for it, so it is tried even if a much smaller part fits

    @property
    def is_usually_tried(self) -> bool:
        """Even if the budget is met by a part of the smallest class."""
        return self.is_named or self.size.level <= FURTHER_CLASSES

    def __str__(self) -> str:
        return f"{self.target} {self.name}"


def find_parts(choices: Iterable[Choice]) -> list[Part]:
    parts: dict[tuple[str, str], Part] = {}
    for name, hardware in choices:
        target = get_target(name)
        described: Sequence[Description] = target.searched_presets() if hardware is None else [hardware]
        for each in described:
            found = target.hardware(each)
            key = name, found.model_dump_json()
            if hardware is not None or key not in parts:
                parts[key] = Part(name, each, found.name, target.part_size(found), hardware is not None)
    if len(parts) > MOST_PARTS:
        raise OptionError(f"That is {len(parts)} parts, and a search takes at most {MOST_PARTS}.")
    return sorted(parts.values(), key=lambda part: (part.size.level, part.size.rank))


def with_targets(targets: Sequence[str], hardware: Sequence[Description]) -> list[Choice]:
    """Finds each piece of hardware's target. A stated target that gets none stands for its presets."""
    choices: list[Choice] = [(_owner(targets or list(specs()), each), each) for each in hardware]
    taken = {target for target, _ in choices}
    return choices + [(name, None) for name in targets or ([] if hardware else specs()) if name not in taken]


def _owner(targets: Sequence[str], hardware: Description) -> str:
    """Of several targets that have a preset of this name, the first."""
    if len(targets) == 1:
        return targets[0]
    owners = []
    for target in map(get_target, targets):
        with suppress(OptionError):
            target.hardware(hardware)
            owners.append(target.name)
    if len(owners) == 1 or (owners and isinstance(hardware, str)):
        return owners[0]
    if isinstance(hardware, str):
        raise OptionError(
            f'None of {", ".join(targets)} has hardware "{hardware}". `edgesmith doctor` lists it.'
        )
    suits = f"suits {' and '.join(owners)} alike" if owners else f"suits none of {', '.join(targets)}"
    raise OptionError(f"A hardware description {suits}. Name its target with --target.")
