"""Gives each input its columns of a table: by the header's names, or else by place."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from edgesmith.datasets.labels import listed, number_order
from edgesmith.errors import DataError

# What converters add to the name that the user gave an input.
_DECORATION = re.compile(r"^serving_default_|:\d+$")
# A name and then an index, as in a_0, a[0], a.1 or a0.
_INDEX = re.compile(r"(.+?)[ _.\[(-]*(\d{1,9})[\])]?")
# A shorter name is too likely to be part of another word by chance.
_LEAST_STEM = 3


def names_an_input(column: str, inputs: Collection[str]) -> bool:
    return _key(column) in map(_key, inputs)


def chosen_columns(header: Sequence[str] | None, width: int, chosen: Sequence[str]) -> list[int]:
    """The columns that --columns gives by name, by words that only one name has, or by number from 1."""

    def find(name: str) -> int:
        names = list(enumerate(header or ()))
        found = [at for at, column in names if column == name]
        if not found and name.isdecimal() and 1 <= int(name) <= width:
            return int(name) - 1
        found = found or [at for at, column in names if _key(column) == _key(name)]
        found = found or [at for at, column in names if _before_unit(column, [name])]
        found = found or [at for at, column in names if f"_{_key(name)}_" in f"_{_key(column)}_"]
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " or ".join(str(at + 1) for at in found)
            raise DataError(
                f'"{name}" could be column {numbers}. Give --columns its whole name, or its number.'
            )
        held = f"Its columns are {listed(header)}" if header else "It has no header"
        raise DataError(
            f'it has no column "{name}". {held}. Give --columns names, or numbers from 1 to {width}.'
        )

    columns = list(map(find, chosen))
    if twice := [at for at, count in Counter(columns).items() if count > 1]:
        title = f'"{header[twice[0]]}"' if header and header[twice[0]] else twice[0] + 1
        raise DataError(f"--columns names its column {title} more than once. Name each column once.")
    return columns


def match_columns(header: Sequence[str], sizes: dict[str, int]) -> list[list[int]] | None:
    """Each input's columns, given how many it takes. None means that the table is read by place.

    A header that casts doubt on reading by place is refused.
    """
    found: dict[str, list[tuple[int, int]]] = {name: [] for name in sizes}  # (index, column)
    keys = {_key(name): name for name in sizes} | {name: name for name in sizes}
    # With spare columns, temp_max might be one of them rather than the input temp.
    is_exact = len(header) == sum(sizes.values())
    for at, column in enumerate(header):
        if (name := keys.get(column) or keys.get(_key(column))) is not None:
            found[name].append((0, at))
        elif indexed := _indexed(column, keys):
            found[indexed[0]].append((indexed[1], at))
        elif is_exact and (name := _before_unit(column, sizes)):
            found[name].append((0, at))
    if any(len(found[name]) != size for name, size in sizes.items()):
        if is_exact:
            _check_places(header, sizes, {at: name for name, each in found.items() for _, at in each})
        return None
    for each in found.values():
        # A model with one input may have been trained on this very table, in the file's order.
        if len(sizes) == 1 and each != sorted(each):
            raise _unordered([header[at] for _, at in each])
        _check_numbering([header[at] for _, at in sorted(each)])
    return [[at for _, at in sorted(each)] for each in found.values()]


def _check_places(header: Sequence[str], sizes: dict[str, int], named: dict[int, str]) -> None:
    """Refuses a header with a column that seems to belong to another input than the one at its place."""
    owners = [name for name, size in sizes.items() for _ in range(size)]
    for at, (column, owner) in enumerate(zip(header, owners, strict=True)):
        alike = [named[at]] if at in named else [name for name in sizes if _resembles(column, name)]
        if alike and owner not in alike:
            wanted = listed(f'"{each}" ({count})' for each, count in sizes.items())
            raise DataError(
                f'its header ({listed(header)}) names input "{alike[0]}" out of turn, but does not name the columns '
                f"of all inputs: {wanted}. Name them all, or read them by place with --header ignore."
            )
    for name in sizes:
        _check_numbering([column for column, owner in zip(header, owners, strict=True) if owner == name])


def _check_numbering(columns: list[str]) -> None:
    """Refuses columns such as f1, f10, f2, which some tool has sorted as text."""
    stems = {re.sub(r"\d+", "", column) for column in columns}
    if len(stems) == 1 and columns == sorted(columns) != sorted(columns, key=number_order):
        raise _unordered(columns)


def _unordered(columns: list[str]) -> DataError:
    return DataError(
        f"its columns ({listed(columns)}) are not in the order of their numbers. Put them in that order or, "
        "if the model was trained on them as they stand, add --header ignore."
    )


def _indexed(column: str, keys: dict[str, str]) -> tuple[str, int] | None:
    """The input that a numbered column belongs to, and the number. The input's name may end in a digit."""
    whole = _INDEX.fullmatch(column)
    if whole and (name := keys.get(whole[1]) or keys.get(_key(whole[1]))):
        return name, int(whole[2])
    return None


def _before_unit(column: str, inputs: Collection[str]) -> str | None:
    """The input whose name the column starts with, as "temp (C)", temp_C and R's temp..C. start with temp."""
    return max((name for name in inputs if _key(column).startswith(f"{_key(name)}_")), key=len, default=None)


def _resembles(column: str, name: str) -> bool:
    """Whether one name is part of the other, as with "air temp", tempC or temperature for temp."""
    column, name = _key(column), _key(name)
    if f"_{name}_" in f"_{column}_" or f"_{column}_" in f"_{name}_":
        return True
    stem = column.partition("_")[0]
    return (len(name) >= _LEAST_STEM and name in column) or (
        len(stem) >= _LEAST_STEM and name.startswith(stem)
    )


def _key(name: str) -> str:
    """A name in lower case, with underscores for spaces and brackets, as exporters write it."""
    return re.sub(r"[\W_]+", "_", _DECORATION.sub("", name).casefold()).strip("_")
