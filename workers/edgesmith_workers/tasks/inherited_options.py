"""Imports a new version of a model with those of the earlier version's options that still apply to it."""

from pathlib import Path
from typing import Any, cast

import edgesmith
from edgesmith.errors import EdgesmithError

# By the flag that an error's `misfit` names: the option, and what it sets.
_OPTIONS = {
    "--dim": ("dims", "size of the dimension"),
    "--shape": ("shapes", "shape of the input"),
    "--bound": ("bounds", "bound on"),
    "--outputs": ("outputs", "cut at"),
    "--state": ("state", "state"),
    "--signature": ("signature", "signature"),
}


def load_inheriting(path: Path, options: dict[str, Any]) -> tuple[edgesmith.Model, dict[str, Any], list[str]]:
    """The model, the options that it kept, and a note on each that it did not."""
    notes: list[str] = []
    while True:
        try:
            return edgesmith.load(path, **options), options, notes
        except EdgesmithError as error:
            if "misfit" not in error.details:
                raise
            flag, name = cast(list[str], error.details["misfit"])
            option, noun = _OPTIONS[flag]
            fewer = options | {option: _without(options.get(option), name)}
            fewer = {key: value for key, value in fewer.items() if value}
            if fewer == options:
                raise
            options = fewer
            notes.append(
                f'The earlier version\'s {noun} "{name}" does not apply to this one, and was dropped.'
            )


def _without(value: object, name: str) -> object:
    if isinstance(value, dict):
        return {key: each for key, each in value.items() if name not in (key, each)}
    return [each for each in value if each != name] if isinstance(value, list) else None
