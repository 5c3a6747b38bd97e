"""The free dimensions of a model's inputs: their names, their sums, and the ranges that `--dim` gives them."""

import re
from collections.abc import Collection, Mapping, Sequence

from edgesmith.errors import OptionError
from edgesmith.ir.ranges import Range
from edgesmith.options import ImportOptions

# A size, the name of a free dimension, or None for a free dimension without a name.
Dimension = int | str | None
Declared = Mapping[str, Sequence[Dimension] | None]
# In the names of a decoder's dimensions that count neither its cache nor its new tokens.
HEAD_SIZE = "head|_dim$"
_NO_LENGTH = f"batch|^total|{HEAD_SIZE}"


def free_names(declared: Declared) -> list[str]:
    sizes = (size for shape in declared.values() for size in shape or ())
    return list(dict.fromkeys(size for size in sizes if isinstance(size, str)))


def with_given_names(declared: Declared, given: Collection[str]) -> Declared:
    """Renames the axes that `--dim` knows otherwise: a sum with other spaces, or any free axis as INPUT:AXIS.

    Several axes, with commas between them, become one dimension.
    """
    shapes = {name: None if shape is None else list(shape) for name, shape in declared.items()}
    for name in [name for name in given if name not in free_names(declared)]:
        places = [part.strip().rpartition(":") for part in name.split(",")]
        axes = [(shapes.get(owner) or [], int(at)) for owner, _, at in places if at.isdecimal()]
        if len(axes) < len(places) or any(at >= len(each) or isinstance(each[at], int) for each, at in axes):
            axes = [
                (shape, at)
                for shape in shapes.values()
                if shape
                for at, size in enumerate(shape)
                if isinstance(size, str) and "".join(size.split()) == "".join(name.split())
            ]
        for shape, at in axes:
            shape[at] = name
    return shapes


def terms_of(name: str, free: Collection[str]) -> tuple[list[str], int] | None:
    """For a name such as "past + length" or "past + 1": the other dimensions that it adds up, and the rest."""
    terms = [term.strip() for term in name.split("+")]
    numbers = [int(term) for term in terms if re.fullmatch(r"\d{1,9}", term)]
    names = [term for term in terms if term in free]
    is_sum = len(terms) > 1 and names and len(names) + len(numbers) == len(terms)
    return (names, sum(numbers)) if is_sum else None


def decoder_lengths(free: Collection[str]) -> tuple[str, list[str]] | None:
    """Where names follow the exporters' custom: the length of a cache, and that of the new tokens if it is free."""
    own = [name for name in free if not terms_of(name, free) and not re.search(_NO_LENGTH, name.lower())]
    pasts = [name for name in own if re.search("past|cache", name.lower())]
    tokens = [name for name in own if name not in pasts]
    return (pasts[0], tokens) if len(pasts) == 1 and len(tokens) <= 1 else None


def _totals(free: Collection[str], ranged: Collection[str]) -> dict[str, tuple[list[str], int]]:
    """A decoder's mask covers its cache and its new tokens, though exporters may call that "total" or "past + 1"."""
    past, tokens = decoder_lengths(free) or ("", [])
    if past not in ranged or not tokens:
        return {}
    names = (x for x in free if x.lower().startswith("total") or terms_of(x, free) == ([past], 1))
    return dict.fromkeys(names, ([past, *tokens], 0))


def resolve_ranges(free: Sequence[str], sizes: dict[str, int], options: ImportOptions) -> list[Range]:
    """The ranges, with their sums last. `sizes` has the pinned dimensions, and gains the sums of those."""
    stated = options.dim_ranges
    sums = {name: found for name in free if (found := terms_of(name, free))} | _totals(free, stated)
    ranges = {name: Range(name, *stated[name]) for name in free if name in stated and name not in sums}
    for name, (terms, offset) in sums.items():
        if not all(term in sizes or term in ranges for term in terms):
            continue
        parts = tuple(term for term in terms if term in ranges)
        offset += sum(sizes.get(term, 0) for term in terms)
        if name in sizes:
            if parts:
                raise OptionError(f'"{name}" is pinned, but "{parts[0]}" has a range. Leave the sum out.')
            continue
        low, high = (offset + sum(getattr(ranges[part], end) for part in parts) for end in ("low", "high"))
        least, most = stated.get(name, (low, high))
        if least > high or most < low:
            raise OptionError(f'"{name}" cannot be {least}..{most}, since its terms add up to {low}..{high}.')
        if parts:
            ranges[name] = Range(name, max(low, least), min(high, most), None, parts, offset)
        else:
            sizes[name] = offset
    return list(ranges.values())
