"""From the text of graph.nnef and graph.quant to a flat list of operations."""

import itertools
import json
import re
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nnef

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.checks import refuse_operators, require_node_count
from edgesmith.formats.nnef.reading import khronos
from edgesmith.formats.nnef.reading.precedence import with_unary_bracketed

MAX_TEXT_BYTES = 64 * 2**20
MAX_NESTING = 64
MAX_EXPANSION_SECONDS = 20

_COMMENT_OR_STRING = re.compile(r"""#[^\n]*|'[^']*+'|"[^"]*+\"""")
_WORD = r"[A-Za-z_]\w*+"
_CALL = re.compile(rf"\b({_WORD})\s*+(?:<\s*+[\w?]++\s*+>\s*+)?\(")
_NOT_OPERATIONS = (
    "if", "else", "in", "yield", "length_of", "range_of", "shape_of", "integer", "scalar", "logical",
    "string",
)  # fmt: skip
_POSITION = re.compile(r"Parse error in '(\w+)' \[(\d+):(\d+)\] (.*)")
_FILE_NAMES = {"input": "graph.nnef", "quantization": "graph.quant"}
_TRACT_DIALECT = re.compile(r"\b(?:extension\s+tract_|fragment\s+tract_core_properties\b)")
_STANDARD_EXTENSIONS = re.compile(r"\bextension(?:[\s,]++KHR_enable_\w++)++\s*+;")
_EXTENSIONS = " extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;"


@dataclass(frozen=True)
class Operation:
    kind: str
    node: str  # what the graph's body calls its result, or the result of the fragment that it came from
    generic: str | None  # the type between < and >
    inputs: dict[str, Any]  # each a tensor's name, a literal, or a list of them
    attributes: dict[str, Any]
    outputs: list[str]

    @property
    def reads(self) -> list[str]:
        return [value for value in _flattened(list(self.inputs.values())) if isinstance(value, str)]


@dataclass(frozen=True)
class Syntax:
    inputs: list[str]
    outputs: list[str]
    operations: list[Operation]
    quantisation: dict[str, dict[str, Any]]  # by tensor; "op-name" is the operation


def parse(graph_file: Path, quantisation_file: Path | None, compound: Collection[str]) -> Syntax:
    """The model's own fragments are expanded, and so are the standard ones in `compound`."""
    text = text_of(graph_file)
    quantisation = text_of(quantisation_file) if quantisation_file else ""
    code = code_of(text)
    if _TRACT_DIALECT.search(code):
        raise UnsupportedError(
            "it is in tract's own dialect, which is not NNEF 1.0. Give the model that tract made it from."
        )
    fragments = re.findall(rf"\bfragment\s+({_WORD})", code)
    lowered = [*fragments, *compound]
    if fragments or re.search(r"\bextension\b", code):
        # Files list these two extensions in various ways, or not at all. Restating them keeps the line numbers.
        end = code.find(";") + 1
        text = _STANDARD_EXTENSIONS.sub(_blank, with_unary_bracketed(text, code))
        found = _parse_apart(text[:end] + _EXTENSIONS + text[end:], quantisation, lowered)
    else:
        found = khronos.parse(text, quantisation, lowered)
    if "error" in found:
        if "undefined operation" in found["error"]:
            refuse_operators(undefined_calls(code), "They are not NNEF 1.0, and no fragment defines them.")
        raise ModelError(_described(found["error"], graph_file.name))
    require_node_count(len(found["operations"]))

    in_body = set(re.findall(_WORD, re.split(r"\bgraph\b", code)[-1]))
    operations, node = [], ""
    for kind, generic, inputs, attributes, results in reversed(found["operations"]):
        outputs = list(map(str, _flattened(results)))
        node = next((name for name in outputs if name in in_body), node or "".join(outputs[:1]))
        operations.append(Operation(kind, node, generic, inputs, attributes, outputs))
    return Syntax(found["inputs"], found["outputs"], operations[::-1], found["quantisation"])


def text_of(file: Path) -> str:
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise UnsupportedError(f"{file.name} is over {MAX_TEXT_BYTES >> 20} MiB, which is the limit.")
    text = file.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ModelError(f"{file.name} is not UTF-8 text. Save it as UTF-8.")
    code = code_of(text)
    if stray := re.search(r"[^\s!-~]", code, re.ASCII):
        line, column = _place(code, stray.start())
        raise ModelError(
            f"{file.name}, line {line}, column {column}: {stray[0]!r} is no part of NNEF's syntax."
        )
    # The parser recurses on brackets, and would overflow the stack.
    depths = itertools.accumulate(1 if bracket in "([" else -1 for bracket in re.findall(r"[][()]", code))
    if max(depths, default=0) > MAX_NESTING:
        raise UnsupportedError(
            f"{file.name} nests brackets more than {MAX_NESTING} deep, which is the limit."
        )
    return text


def _parse_apart(text: str, quantisation: str, lowered: list[str]) -> dict[str, Any]:
    """Parses in a child process, since fragments and expressions can loop for ever."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", khronos.__file__],
            input=json.dumps([text, quantisation, lowered]),
            capture_output=True,
            text=True,
            timeout=MAX_EXPANSION_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UnsupportedError(
            f"its fragments take more than {MAX_EXPANSION_SECONDS} s to expand, which is the limit."
        ) from None
    if done.returncode:
        raise ModelError(
            "its fragments and expressions cannot be expanded. Look for a fragment that calls itself without "
            "end, a division by zero, or a huge array."
        )
    found: dict[str, Any] = json.loads(done.stdout)
    return found


def _described(message: str, graph_name: str) -> str:
    found = _POSITION.match(message)
    if not found:
        return f"{graph_name} or its quantisation cannot be parsed: {message}."
    source, line, column, cause = found.groups()
    if source not in _FILE_NAMES:
        return f"{graph_name} gives a standard operation arguments that do not fit: {cause}."
    return (
        f"{graph_name if source == 'input' else _FILE_NAMES[source]}, line {line}, column {column}: {cause}."
    )


def undefined_calls(code: str) -> Iterator[tuple[str, str]]:
    """All calls of undefined operations, each with the name that it assigns. The parser reports only the first."""
    known = {
        *nnef.StandardOperations,
        *_NOT_OPERATIONS,
        *re.findall(rf"\b(?:fragment|graph)\s+({_WORD})", code),
    }
    for statement in re.split(r"[;{}]", code):
        result = re.search(_WORD, statement)
        for call in _CALL.finditer(statement):
            if result and call[1] not in known:
                yield call[1], result[0]


def code_of(text: str) -> str:
    """With spaces in place of comments and strings."""
    return _COMMENT_OR_STRING.sub(_blank, text)


def _blank(match: re.Match[str]) -> str:
    """Replaces the match with spaces, so that line and column numbers stay the same."""
    return re.sub(r"[^\n]", " ", match[0])


def _place(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def _flattened(value: Any) -> list[Any]:
    return (
        [leaf for item in value for leaf in _flattened(item)] if isinstance(value, list | tuple) else [value]
    )
