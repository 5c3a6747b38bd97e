"""Gives each input its columns of a table: by the header's names, or else by place."""

import itertools
import re
from collections.abc import Collection, Sequence

from edgesmith.datasets.labels import listed
from edgesmith.errors import DataError

# What converters add to the name that the user gave an input.
_DECORATION = re.compile(r"^serving_default_|:\d+$")
# After an input's name: the place of one of its values, as in a_0, a[0], a.1 or a0.
_INDEX = re.compile(r"(.+?)[ _.\[(-]*(\d{1,9})[\])]?")


def names_an_input(column: str, inputs: Collection[str]) -> bool:
    return _key(column) in map(_key, inputs)


def match_columns(header: Sequence[str], sizes: dict[str, int]) -> list[list[int]] | None:
    """Each input's columns, given how many it takes. None where they count by place."""
    found: dict[str, list[tuple[int, int]]] = {name: [] for name in sizes}
    keys = {_key(name): name for name in sizes} | {name: name for name in sizes}
    for at, column in enumerate(header):
        if (name := keys.get(column) or keys.get(_key(column))) is not None:
            found[name].append((0, at))
        elif indexed := _indexed(column, keys):
            found[indexed[0]].append((indexed[1], at))
    # A lone input's columns stay in the order of the file, which is the order that it was trained on.
    columns = [[at for _, at in (sorted(each) if len(sizes) > 1 else each)] for each in found.values()]
    if all(len(each) == size for each, size in zip(columns, sizes.values(), strict=True)):
        return columns
    ends = list(itertools.accumulate(sizes.values()))
    for (name, size), own, end in zip(sizes.items(), columns, ends, strict=True):
        if len(sizes) > 1 and len(header) == ends[-1] and not all(end - size <= at < end for at in own):
            wanted = listed(f'"{each}" ({count})' for each, count in sizes.items())
            raise DataError(
                f'its header ({listed(header)}) names input "{name}" out of turn, but does not name the columns '
                f"of all inputs: {wanted}. Name them all, or read them by place with --header ignore."
            )
    return None


def _indexed(column: str, keys: dict[str, str]) -> tuple[str, int] | None:
    """The input that a numbered column belongs to, and the number. The input's name may end in a digit."""
    whole = _INDEX.fullmatch(column)
    if whole and (name := keys.get(whole[1]) or keys.get(_key(whole[1]))):
        return name, int(whole[2])
    return None


def _key(name: str) -> str:
    """Exporters turn the spaces and brackets of a column's name into underscores."""
    return re.sub(r"[\W_]+", "_", _DECORATION.sub("", name).casefold()).strip("_")
