"""The class names that a model's file carries."""

import ast
import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from edgesmith.ir import Graph

# Ultralytics writes `names`, and Hugging Face `id2label`.
_KEYS = re.compile(r"names|(class.?)(names|labels)|classes|labels|id2label", re.IGNORECASE)
_MOST_BYTES = 2**20


def from_metadata(metadata: Mapping[str, str]) -> tuple[str, ...]:
    found = (_parsed(text) for key, text in metadata.items() if _KEYS.fullmatch(key))
    return next(filter(None, found), ())


def from_appended_zip(content: bytes) -> tuple[str, ...]:
    """TFLite's metadata writer appends its files as a zip. Of several lists of labels, none is taken."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            lists = [x for x in archive.infolist() if re.search(r"label.*\.txt$", x.filename, re.IGNORECASE)]
            if len(lists) != 1 or lists[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                return ()
            with archive.open(lists[0]) as stream:
                text = stream.read(_MOST_BYTES + 1).decode("utf-8-sig")
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError):
        return ()
    return () if len(text) > _MOST_BYTES else _names(text.strip().splitlines())


def with_class_names(graph: Graph, names: tuple[str, ...], is_detector: bool = False) -> Graph:
    """They go to the first output, if that has a score for each. A cut model's has not."""
    if not names or not graph.outputs or not (is_detector or len(names) in graph.outputs[0].source.shape):
        return graph
    first, *others = graph.outputs
    return replace(graph, outputs=[replace(first, classes=names), *others])


def _parsed(text: str) -> tuple[str, ...]:
    """From a list, or a mapping by number, in Python or JSON; or from names between commas or on lines."""
    text = text.strip()
    if len(text) > _MOST_BYTES:
        return ()
    if not text.startswith(("[", "{")):
        return _names(text.split("\n" if "\n" in text else ",")) if re.search("[,\n]", text) else ()
    try:
        value = ast.literal_eval(text)
        if isinstance(value, dict):
            by_number = {int(key): name for key, name in value.items()}
            value = [by_number[at] for at in range(len(value))]
    except (ValueError, TypeError, KeyError, SyntaxError, ArithmeticError, RecursionError, MemoryError):
        return ()
    return _names(value) if isinstance(value, list) else ()


def _names(values: Sequence[object]) -> tuple[str, ...]:
    names = tuple(each.strip() for each in values if isinstance(each, str) and each.strip().isprintable())
    # An untrained or unnamed model has placeholders: 0, class0 or LABEL_0.
    is_named = not all(re.fullmatch(rf"(class|label_)?{at}", name, re.I) for at, name in enumerate(names))
    return names if is_named and len(names) == len(values) and all(names) else ()
