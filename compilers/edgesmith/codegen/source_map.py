"""Which lines of a bundle's sources belong to which steps and nodes.

Generators put a step's or a node's name in a comment at its call, kernel or record. Such a comment claims the
lines up to the next one, within its braces, and also the generated functions that those lines call.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from edgesmith.codegen.text import comment
from edgesmith.report.models import Report
from edgesmith.report.record import Record

_SOURCES = (".c", ".h", ".cl", ".cpp", ".tceasm", ".asm", ".s")
_NAMING = re.compile(r"/\* (.+?)(?: \*/|$)")
_CASE = re.compile(r"\s*case (\d+):")
_DEFINITION = re.compile(r"[A-Za-z_][\w *]*?\b(\w+\d)\(.*\{$")
_CALL = re.compile(r"\b(\w+\d)\(")


class SourceSpan(Record):
    file: str
    first_line: int = Field(description="From 1.")
    last_line: int = Field(description="Inclusive.")
    steps: list[int] = Field(description="Several, where layers share a kernel.")
    nodes: list[int]
    sources: list[str]


@dataclass(frozen=True)
class _Lines:
    file: str
    first: int  # from 0
    last: int
    calls: frozenset[str] = field(compare=False)


def is_source(file: str) -> bool:
    """Whether it is code that was written for the model, and not its weights or a fixed header."""
    return file.endswith(_SOURCES) and not file.startswith("es_") and not file.endswith("_weights.c")


def source_map(files: Mapping[str, bytes], report: Report) -> list[SourceSpan]:
    names = _steps_by_name(report)
    functions: dict[tuple[str, str], _Lines] = {}
    claims: list[tuple[_Lines, set[int]]] = []
    for file, content in files.items():
        lines = content.decode(errors="replace").split("\n")
        marks = {at: steps for at, line in enumerate(lines) if (steps := _named_steps(line, names))}
        claims += [(_extent(file, lines, at, marks), steps) for at, steps in marks.items()]
        for at, line in enumerate(lines):
            if defined := _DEFINITION.match(line):
                functions[file, defined[1]] = _extent(file, lines, at, {})
    owners: dict[_Lines, set[int]] = defaultdict(set)
    for claim, steps in claims:
        for reached in _with_callees(claim, functions):
            owners[reached] |= steps
    spans = [_span(claim, sorted(steps), report) for claim, steps in owners.items()]
    return sorted(spans, key=lambda span: (span.file, span.first_line))


def _steps_by_name(report: Report) -> dict[str, set[int]]:
    names: dict[str, set[int]] = defaultdict(set)
    for at, step in enumerate(report.steps):
        for name in (step.name, *(report.graph.nodes[node].name for node in step.nodes)):
            names[comment(name)].add(at)
    return names


def _named_steps(line: str, names: Mapping[str, set[int]]) -> set[int]:
    found = _NAMING.search(line)
    if found is None:
        return set()
    # A long list of names loses its start, so any one of them will do.
    steps = names.get(found[1]) or {at for part in found[1].split(", ") for at in names.get(part, ())}
    # Several steps may stand for one source node; a case's number tells them apart.
    case = _CASE.match(line)
    return {int(case[1])} if case and int(case[1]) in steps else steps


def _extent(file: str, lines: list[str], first: int, marks: Mapping[int, object]) -> _Lines:
    """To the end of the function that starts here, or of the paragraph, case or enclosing block."""
    last, depth = first, lines[first].count("{") - lines[first].count("}")
    for at in range(first + 1, len(lines)):
        line = lines[at].strip()
        if depth <= 0 and (not line or at in marks or line.startswith(("}", "case ", "default:"))):
            break
        last, depth = at, depth + line.count("{") - line.count("}")
        if depth <= 0 and lines[at] == "}":
            break
    return _Lines(file, first, last, frozenset(_CALL.findall("\n".join(lines[first : last + 1]))))


def _with_callees(start: _Lines, functions: Mapping[tuple[str, str], _Lines]) -> Iterator[_Lines]:
    seen, pending = {start}, [start]
    while pending:
        lines = pending.pop()
        if lines is start or not (lines.file == start.file and start.first <= lines.first <= start.last):
            yield lines
        called = {functions[key] for name in lines.calls if (key := (lines.file, name)) in functions}
        pending += called - seen
        seen |= called


def _span(lines: _Lines, steps: list[int], report: Report) -> SourceSpan:
    return SourceSpan(
        file=lines.file,
        first_line=lines.first + 1,
        last_line=lines.last + 1,
        steps=steps,
        nodes=[node for at in steps for node in report.steps[at].nodes],
        sources=list(dict.fromkeys(source for at in steps for source in report.steps[at].sources)),
    )
