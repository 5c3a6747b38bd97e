"""Turns labels, as names, numbers or class folders, into the places of the model's scores."""

import difflib
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from edgesmith.datasets.listing import SPLIT, ClassFolders
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.options import DataOptions

# Each label's class number, and the class names in order. There are none where numbers stand for themselves.
Numbered = tuple[Array, tuple[str, ...]]

_WHOLE = re.compile(r"([+-]?\d{1,9})([.,]0*)?")
# How many of the rarest labels may be misspelt, and how many times rarer such a one is than the one that was meant.
_SUSPECTS, _RARE = 3, 4


def number_labels(names: Sequence[str], stated: Sequence[str]) -> Numbered:
    """Classes are in the stated order. Otherwise whole numbers from 0 stand for themselves, and other names
    are sorted, as training libraries sort class folders."""
    plain = {name: plain_name(name) for name in dict.fromkeys(names)}
    classes = tuple(map(_normalised, stated))
    are_numbers = all(map(_WHOLE.fullmatch, plain.values()))
    if (
        are_numbers
        and min(map(int, plain.values()), default=0) >= 0
        and not any(map(_WHOLE.fullmatch, classes))
    ):
        return np.array([int(plain[name]) for name in names], np.int64), ()
    if are_numbers and not classes:
        classes = tuple(sorted(set(plain.values()), key=int))
    classes = classes or tuple(sorted(set(map(_normalised, plain))))
    numbers = {plain_name(name).casefold(): at for at, name in enumerate(classes)}
    if len(numbers) < len(classes):
        twice = next(name for at, name in enumerate(classes) if numbers[plain_name(name).casefold()] != at)
        raise DataError(f'the class "{twice}" is named twice, or in two letter cases. Give it one name.')
    for name, known in plain.items():
        if known.casefold() not in numbers:
            meant = resembled(name, classes)
            advice = f'Correct it to "{meant}", or add' if meant else "Add"
            raise DataError(f'the label "{name}" is not among the stated classes. {advice} it to --classes.')
    return np.array([numbers[plain[name].casefold()] for name in names], np.int64), classes


def are_among(names: Sequence[str], classes: Sequence[str]) -> bool:
    """Whether these classes hold most of the names. Classes that are numbers could also be places, and never do."""
    known = {plain_name(name).casefold() for name in classes}
    is_named = bool(known) and not any(map(_WHOLE.fullmatch, known))
    return is_named and (not names or 2 * sum(plain_name(x).casefold() in known for x in names) > len(names))


def misspelling(names: Sequence[str], labels: Array) -> str:
    """A sentence to append, if one of the rarest names resembles a far commoner one."""
    counts = np.bincount(labels, minlength=len(names))
    for at in np.argsort(counts[: len(names)], kind="stable")[:_SUSPECTS].tolist():
        common = [
            name for name, count in zip(names, counts, strict=False) if count >= _RARE * max(counts[at], 1)
        ]
        if meant := resembled(names[at], common):
            return f' The rare label "{names[at]}" may be a misspelling of "{meant}".'
    return ""


def resembled(name: str, others: Sequence[str]) -> str | None:
    """Names that differ only in a number, as class1 and class2 do, are meant to differ."""
    unlike = [other for other in others if re.sub(r"\d", "", other) != re.sub(r"\d", "", name)]
    return next(iter(difflib.get_close_matches(name, unlike, n=1, cutoff=0.65)), None)


def plain_name(name: str) -> str:
    """A whole number has one spelling: "+1", "01" and "1.0" are "1"."""
    name = _normalised(name)
    return str(int(whole[1])) if (whole := _WHOLE.fullmatch(name)) else name


def folder_labels(folders: ClassFolders, options: DataOptions, classes: int | None) -> Numbered:
    """Numbers the class folders. `classes` is how many the model has, if it numbers them from 0."""
    if options.classes:
        return number_labels(folders.of_samples, options.classes)
    names = sorted(set(folders.of_samples))
    if all(map(SPLIT.fullmatch, names)):
        raise DataError(
            f"its folders ({listed(names)}) look like parts of a data set, not classes. Choose one with "
            "--split, or name them with --classes."
        )
    if len(names) + len(folders.vacant) == classes:
        names = sorted([*names, *folders.vacant])
        if held := next(filter(None, folders.vacant.values()), None):
            raise DataError(
                f'a class folder holds no {folders.kind}, but "{held}". Save its samples as {folders.kind}.'
            )
    are_numbers = all(plain_name(name).isdecimal() for name in names)
    if classes is not None and (are_numbers or len(names) == classes):
        names = _in_trained_order(names, options)
    if are_numbers and len(names) != classes and options.class_order != "text":
        return number_labels(folders.of_samples, ())
    return number_labels(folders.of_samples, names)


def number_order(name: str) -> str:
    """A sort key that compares the numbers within names by value: class2 comes before class10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), plain_name(name))


def _in_trained_order(by_text: list[str], options: DataOptions) -> list[str]:
    by_number = sorted(by_text, key=number_order)
    if by_number != by_text and options.class_order is None:
        raise DataError(
            f"its classes sort as {listed(by_number)} by number, but as {listed(by_text)} by text, which is "
            "how PyTorch, Keras and scikit-learn number them. Say which the model was trained with: "
            "--class-order number or --class-order text."
        )
    return by_text if options.class_order == "text" else by_number


def reordered(labels: Array, names: tuple[str, ...], options: DataOptions, classes: int | None) -> Numbered:
    """Applies --class-order to the labels of a table or an array. `names` are their sorted classes, if any.

    Labels that are numbers stand for themselves, unless that option says how they were sorted.
    """
    if names:
        if len(names) != classes or all(map(_WHOLE.fullmatch, names)):
            return labels, names
        return number_labels([names[at] for at in labels], _in_trained_order(list(names), options))
    present = [str(label) for label in np.unique(labels).tolist()]
    if options.class_order == "text":
        return number_labels(labels.astype(str).tolist(), sorted(present))
    if options.class_order == "number" and len(present) == classes:
        return number_labels(labels.astype(str).tolist(), present)
    return labels, ()


def listed(names: Iterable[str]) -> str:
    return textwrap.shorten(", ".join(names), 100, placeholder=" ...")


def _normalised(name: str) -> str:
    """Without the NULs that fill a logger's field of fixed width."""
    return unicodedata.normalize("NFKC", name).rstrip("\0")
