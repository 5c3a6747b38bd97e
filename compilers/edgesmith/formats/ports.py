"""What the import options do to a model's inputs and outputs, whatever its format."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from edgesmith.errors import OptionError
from edgesmith.formats.dimensions import Declared, Dimension, free_names, resolve_ranges, with_given_names
from edgesmith.ir import Shape, Tensor
from edgesmith.ir.ranges import BATCH, Range, suggests_batch
from edgesmith.options import ImportOptions

_NAMES_SHOWN = 12


class ShapeProbe(ImportOptions):
    """The options of an import through which `formats.batch` learns the inputs' declared shapes."""

    declared: dict[str, Sequence[Dimension] | None] = Field(default_factory=dict)  # `resolve_shapes` fills it
    doubled: str | None = None  # an input whose first axis is made 2, although the model fixes it

    @classmethod
    def of(cls, options: ImportOptions, doubled: str | None = None) -> Self:
        return cls(**{name: getattr(options, name) for name in ImportOptions.model_fields}, doubled=doubled)


class Resolved(NamedTuple):
    shapes: dict[str, tuple[int | str, ...]]  # by input: each axis's size, or the name of its range
    ranges: list[Range]


def resolve_shapes(declared: Declared, options: ImportOptions) -> dict[str, Shape]:
    """As `resolve_inputs`, with each range at its bound."""
    shapes, ranges = resolve_inputs(declared, options)
    highs: dict[Dimension, int] = {each.name: each.high for each in ranges}
    return {
        name: tuple(size if isinstance(size, int) else highs[size] for size in shape)
        for name, shape in shapes.items()
    }


def resolve_inputs(declared: Declared, options: ImportOptions) -> Resolved:
    """Each input's shape, once `dims` and `shapes` have pinned its free dimensions or given them ranges.

    An input that is declared as None has no stated rank. A dimension that may be the batch defaults to 1,
    and answers to "batch" if the model gives it no name. `formats.batch` then checks that it is one.
    """
    declared = with_given_names(declared, options.dims)
    named = {name: None if shape is None else with_batch_named(shape) for name, shape in declared.items()}
    free = free_names(named)
    require_known("--shape", options.shapes, named, "input")
    require_known("--dim", options.dims, free, "free dimension")

    sizes = options.dim_sizes
    for name, given in options.shapes.items():
        _bind(name, declared[name], given, sizes)
    for name, given in options.shapes.items():
        if (named[name] or ())[:1] == [BATCH]:
            sizes.setdefault(BATCH, given[0])
    if both := [name for name in options.dim_ranges if name in sizes]:
        raise OptionError(f'--shape pins "{both[0]}", to which --dim gives a range. Leave one of them out.')
    for batch in _batch_names(shape for shape in named.values() if shape) - options.dims.keys():
        sizes.setdefault(batch, 1)
    ranges = resolve_ranges(free, sizes, options)
    ranged = {each.name for each in ranges}

    shapes: dict[str, tuple[int | str, ...]] = {}
    unpinned: dict[str, list[Dimension] | None] = {}
    for name, shape in named.items():
        pinned = [sizes.get(size, size) if isinstance(size, str) else size for size in shape or ()]
        if name in options.shapes:
            shapes[name] = tuple(options.shapes[name])
        elif shape is None:
            unpinned[name] = None
        elif all(isinstance(size, int) or size in ranged for size in pinned):
            shapes[name] = tuple(size for size in pinned if size is not None)
        else:
            highs: dict[Dimension, int] = {each.name: each.high for each in ranges}
            unpinned[name] = [highs.get(size, size) for size in pinned]
    if isinstance(options, ShapeProbe):
        options.declared.update(declared)
    if unpinned:
        message, details = ask_for_sizes(unpinned)
        raise OptionError(message, **details)
    if isinstance(options, ShapeProbe) and options.doubled in shapes:
        shapes[options.doubled] = (2, *shapes[options.doubled][1:])
    return Resolved(shapes, ranges)


def ask_for_sizes(unpinned: Declared) -> tuple[str, dict[str, object]]:
    """A message that says how to pin these inputs, and the same facts as an error's details."""
    return "\n".join(_how_to_pin(name, shape) for name, shape in unpinned.items()), _pins_needed(unpinned)


def require_known(
    flag: str, wanted: Iterable[str], known: Collection[str], noun: str, **details: object
) -> None:
    """An option that names nothing in the model is an error, which says what it could have named."""
    for name in wanted:
        if name in known:
            continue
        if not known:
            hint = "It has none."
        elif len(known) <= _NAMES_SHOWN:
            hint = f"It has {quoted(known)}."
        else:
            close = difflib.get_close_matches(name, list(known), n=5, cutoff=0.4)
            hint = f"The closest are {quoted(close)}." if close else "`edgesmith inspect` lists them."
        message = f'{flag} names "{name}", but the model has no such {noun}. {hint}'
        raise OptionError(message, misfit=[flag, name], **details)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def zeros_like(tensor: Tensor) -> np.ndarray:
    """The stored values that mean zero."""
    zero = tensor.quant.arrays(tensor.rank)[1] if tensor.quant else 0
    return np.full(tensor.shape, zero, tensor.dtype)


def with_batch_named(shape: Sequence[Dimension]) -> list[Dimension]:
    if len(shape) > 1 and shape[0] is None and not any(map(suggests_batch, shape)):
        return [BATCH, *shape[1:]]
    return list(shape)


def _batch_names(shapes: Iterable[Sequence[Dimension]]) -> set[str]:
    """The names that default to 1: those that suggest a batch or, in an input with none, its first axis."""
    found = set()
    for shape in shapes:
        by_name = {size for size in shape if isinstance(size, str) and suggests_batch(size)}
        found |= by_name
        if not by_name and len(shape) > 1 and isinstance(shape[0], str):
            found.add(shape[0])
    return found


def _bind(name: str, shape: Sequence[Dimension] | None, given: Sequence[int], sizes: dict[str, int]) -> None:
    """A whole shape also pins the named dimensions that its input shares with others."""
    if shape is None:
        return
    option = f"--shape {name}={'x'.join(map(str, given))}"
    fixed_agree = all(size == want for size, want in zip(shape, given, strict=False) if isinstance(size, int))
    if len(shape) != len(given) or not fixed_agree:
        stated = ", ".join("?" if size is None else str(size) for size in shape)
        message = f'{option} does not fit input "{name}", which the model fixes as [{stated}].'
        raise OptionError(message, misfit=["--shape", name])
    for size, want in zip(shape, given, strict=True):
        if isinstance(size, str) and sizes.setdefault(size, want) != want:
            raise OptionError(f'{option} makes "{size}" {want}, but it is {sizes[size]} elsewhere.')


def _pins_needed(unpinned: Declared) -> dict[str, object]:
    """The dimensions to pin by name, and the inputs that need a whole shape, with the sizes that are known."""
    dims: dict[str, None] = {}
    shapes = {}
    for name, shape in unpinned.items():
        if shape is None or None in shape:
            shapes[name] = [size if isinstance(size, int) else None for size in shape or ()]
        else:
            dims |= dict.fromkeys(size for size in shape if isinstance(size, str))
    return {"dims": list(dims), "shapes": shapes}


def _how_to_pin(name: str, shape: Sequence[Dimension] | None) -> str:
    if shape is None:
        return f'input "{name}" has no stated shape. Give the size of each axis with --shape {name}=AxBxC.'
    # A name with other characters would be split or expanded by a shell, so --shape is advised for it.
    free = list(dict.fromkeys(size for size in shape if isinstance(size, str)))
    if None in shape or not all(re.fullmatch(r"[\w.:-]+", size) for size in free):
        stated = ", ".join("?" if size is None else str(size) for size in shape)
        example = "x".join(str(size) if isinstance(size, int) else "SIZE" for size in shape)
        return f'input "{name}" has free dimensions: [{stated}]. Pin them with --shape {name}={example}.'
    flags = " ".join(f"--dim {size}=SIZE" for size in free)
    if len(free) == 1:
        return f'input "{name}" has a free dimension {quoted(free)}. Pin it with {flags}.'
    return f'input "{name}" has free dimensions {quoted(free)}. Pin them with {flags}.'
