"""The text and the tensor files of an NNEF model."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nnef
import numpy as np

from edgesmith.formats.export.names import Names
from edgesmith.ir import Array

_KEYWORDS = frozenset((
    "version", "extension", "graph", "fragment", "tensor", "integer", "scalar", "logical", "string", "true",
    "false", "for", "in", "if", "else", "yield", "length_of", "shape_of", "range_of",
))  # fmt: skip
# tract would parse the start of a name that matches this as a literal.
_LITERAL_PREFIXES = ("true", "false", "inf")
# A variable's identifier is also its file's name.
_MAX_LENGTH = 80
_TYPE_NAMES = {"f": "scalar", "i": "integer", "b": "logical"}


class Identifier(str):
    """A name in the graph. Any other string is written as a string literal."""


def cleaned(name: str) -> str:
    """The nearest identifier to a name."""
    text = re.sub(r"[^A-Za-z0-9_]+", "_", name)
    fits = re.match(r"[A-Za-z_]", text) and text not in _KEYWORDS and not text.startswith(_LITERAL_PREFIXES)
    return text if fits else f"t_{text}"


def shortened(name: str) -> str:
    """A shorter name for an inner tensor. TFLite joins the names of all fused operators with semicolons."""
    return cleaned(name.partition(";")[0])[:_MAX_LENGTH]


def _text(value: Any) -> str:
    if isinstance(value, Identifier):
        return value
    if isinstance(value, str):
        return f"'{value}'"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # NNEF has no word for infinity, but this overflows to it.
        return str(np.float32(value)) if math.isfinite(value) else f"{math.copysign(1e39, value):.1e}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return str(int(value))


class Document:
    """A flat graph: one standard operation a line, with no extension."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.stem = "tensor"  # of the next identifiers
        self.operations: set[str] = set()
        self._names = Names(reserved)
        self._lines: list[tuple[Identifier, str]] = []
        self._files: dict[str, tuple[Array, bool]] = {}
        self._quantisation: list[str] = []

    def __len__(self) -> int:
        return len(self._lines)

    def fresh(self, wish: str) -> Identifier:
        return Identifier(self._names.fresh(shortened(wish)))

    def call(self, operation: str, *tensors: Any, result: str = "", **attributes: Any) -> Identifier:
        """Lists are written as arrays and tuples as tuples. A `result` must be reserved or fresh."""
        arguments = [*map(_text, tensors), *(f"{key} = {_text(value)}" for key, value in attributes.items())]
        plain = operation.partition("<")[0]
        name = Identifier(result or self._names.fresh(f"{shortened(self.stem)}_{plain}"))
        self._lines.append((name, f"{operation}({', '.join(arguments)})"))
        self.operations.add(plain)
        return name

    def is_last(self, value: object) -> bool:
        """Whether the last line makes this value, and could give it another name."""
        return bool(self._lines) and self._lines[-1][0] == value and value not in self._files

    def rename_last(self, name: str) -> Identifier:
        self._lines[-1] = (Identifier(name), self._lines[-1][1])
        return Identifier(name)

    def variable(self, wish: str, array: Array, zero_point: int | None = None) -> Identifier:
        """With a `zero_point`, the array holds 8-bit values that graph.quant gives a scale of 1."""
        name = self.fresh(wish)
        self._files[name] = (array, zero_point is not None)
        kind = _TYPE_NAMES[array.dtype.kind if zero_point is None else "f"]
        if zero_point is not None:
            self._quantisation.append(
                f'"{name}": zero_point_linear_quantize(zero_point = {zero_point}, scale = 1.0, bits = 8, '
                f"signed = {_text(array.dtype.kind == 'i')}, symmetric = false);\n"
            )
        return self.call(f"variable<{kind}>", result=name, shape=list(array.shape), label=str(name))

    def save(self, folder: Path, name: str, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        body = "".join(f"    {result} = {invocation};\n" for result, invocation in self._lines)
        # The suffix keeps it from being an operation's name, which a graph may not have.
        head = f"graph {cleaned(name)}_graph( {', '.join(inputs)} ) -> ( {', '.join(outputs)} )"
        folder.mkdir(exist_ok=True)
        (folder / "graph.nnef").write_bytes(f"version 1.0;\n\n{head}\n{{\n{body}}}\n".encode())
        if self._quantisation:
            (folder / "graph.quant").write_bytes("".join(self._quantisation).encode())
        for label, (array, quantised) in self._files.items():
            with (folder / f"{label}.dat").open("wb") as file:
                nnef.write_tensor(file, np.asarray(array, order="C"), quantized=quantised)
