"""An NNEF file's own graph: a node for each statement of its body.

The statements are read as text, since Khronos's parser gives nothing once one operation is undefined.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from edgesmith.errors import EdgesmithError, ModelError
from edgesmith.formats.checks import require_node_count
from edgesmith.formats.file_draft import UNKNOWN_OPERATOR, FileDraft, GraphDraft, Refusals, sentence, text
from edgesmith.formats.nnef.reading import files, quantisation, syntax
from edgesmith.formats.nnef.reading.call import TYPES
from edgesmith.formats.nnef.reading.importer import COMPOUND, DECLARATIONS, OPERATIONS, Importer
from edgesmith.ir import Tensor
from edgesmith.options import ImportOptions
from edgesmith.report.file_graph import FileNode, FileTensor, GraphCall

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*+(?!\s*+\()")
_HEADING = re.compile(r"\b(graph|fragment)\s++(\w++)([^{};]*+)\{([^{}]*+)\}")
_CALL = re.compile(r"\s*+(\w++)\s*+(?:<\s*+([\w?]++)\s*+>\s*+)?\((.*)\)\s*+", re.DOTALL)
_KEYWORD = re.compile(r"\s*+(\w++)\s*+=(?!=)")


def describe(file: Path, options: ImportOptions, draft: FileDraft) -> None:
    reader = _Reader(file, options, draft)
    headings = sorted(_HEADING.finditer(reader.code), key=lambda heading: heading[1] != "graph")
    if not headings or headings[0][1] != "graph":
        raise ModelError(f"{file.name} has no graph with a body.")
    version = re.search(r"\bversion\s++([\d.]++)", reader.code)
    draft.properties = {"Version": version and version[1]}
    graphs = [draft.new_graph(heading[2]) for heading in headings]
    reader.fragments = {graph.graph.name: graph.index for graph in graphs[1:]}
    for heading, graph in zip(headings, graphs, strict=True):
        reader.body(heading, graph)


class _Reader:
    """`code` is `source` with its comments and strings blanked, so a span of one is a span of the other."""

    def __init__(self, file: Path, options: ImportOptions, draft: FileDraft) -> None:
        self.draft, self.folder = draft, file.parent
        self.source = syntax.text_of(file)
        self.code = syntax.code_of(self.source)
        require_node_count(self.code.count(";"))
        self.undefined = {kind for kind, _ in syntax.undefined_calls(self.code)}
        self.fragments: dict[str, int] = {}
        self.parsed = syntax.Syntax([], [], [], {})
        quant_file = files.inside(self.folder, "graph.quant")
        with suppress(EdgesmithError):
            self.parsed = syntax.parse(file, quant_file if quant_file.is_file() else None, COMPOUND)
        self.operations = {name: op for op in self.parsed.operations for name in op.outputs}
        self.tensors, self.refusals = _dry_run(self.folder, self.parsed, options)

    def body(self, heading: re.Match[str], own: GraphDraft) -> None:
        def make(name: str) -> FileTensor:
            return self._tensor(name) if own.index == 0 else FileTensor(name=name)

        # A fragment's parameters have types, and only its tensors are inputs.
        pattern = r"(\w+)\s*:\s*tensor" if own.index else r"\w+"
        inputs, _, outputs = heading[3].partition("->")
        own.graph.inputs = own.number(re.findall(pattern, inputs), make)
        for start, end in self._parts(*heading.span(4), ";"):
            equals = self.code.find("=", start, end)
            results = _NAME.findall(self.code, start, max(equals, start))
            if results and (node := self._statement(results, equals + 1, end, own)):
                node.outputs = own.number(results, make)
                own.graph.nodes.append(node)
        own.graph.outputs = own.number(re.findall(pattern, outputs), make)

    def _statement(self, results: list[str], start: int, end: int, own: GraphDraft) -> FileNode | None:
        """None for the declaration of an input or a variable, which is a tensor and no node."""
        call = _CALL.fullmatch(self.code, start, end)
        if call and not self._is_balanced(*call.span(3)):
            call = None
        kind = call[1] if call else "expression"
        parsed = self.operations.get(results[0]) if own.index == 0 else None
        formal = [*parsed.inputs, *parsed.attributes] if parsed and parsed.kind == kind else []
        inputs, roles, attributes = [], [], {}
        for at, (first, last) in enumerate(self._parts(*call.span(3), ",") if call else [(start, end)]):
            keyword = _KEYWORD.match(self.code, first, last) if call else None
            role, first = (keyword[1], keyword.end()) if keyword else ("".join(formal[at : at + 1]), first)
            read = [name for name in _NAME.findall(self.code, first, last) if name in own.numbers]
            inputs += [own.numbers[name] for name in read]
            roles += [role] * len(read)
            if re.findall(r"[^][\s,]+", self.code[first:last]) != read or not read:
                attributes[role or (f"argument {at + 1}" if call else "text")] = self._text(first, last)
        if call and kind in ("external", "variable") and own.index == 0:
            self._declare(own, results[0], call[2] or "scalar", attributes)
            return None
        refusal = self.refusals.get(results[0]) if own.index == 0 else None
        if self.undefined.intersection(re.findall(r"\b(\w++)\s*+[(<]", self.code[start:end])):
            refusal = "The operation is not in NNEF 1.0, and no fragment defines it."
        return FileNode(
            op=kind,
            name=results[0],
            inputs=inputs,
            roles=roles if any(roles) else None,
            outputs=[],
            attributes={key: text(value) for key, value in attributes.items()} or None,
            calls=[GraphCall(role="fragment", graph=self.fragments[kind])]
            if kind in self.fragments
            else None,
            refusal=refusal,
        )

    def _declare(self, own: GraphDraft, name: str, generic: str, attributes: dict[str, str]) -> None:
        tensor = own.graph.tensors[own.number([name], self._tensor)[0]]
        tensor.dtype = generic
        if re.fullmatch(r"\[[\d\s,]*\]", stated := attributes.get("shape", "")):
            tensor.shape, tensor.inferred = [int(size[:18]) for size in re.findall(r"\d+", stated)], False
        if "label" in attributes:
            label = attributes["label"].strip("'\"")
            shape = tuple(int(size) for size in tensor.shape or ())
            properties = tensor.properties = {"Stored in": text(f"{label}.dat"), **(tensor.properties or {})}
            tensor.constant, tensor.size_bytes = True, 4 * math.prod(shape)
            try:
                values, _ = files.read_tensor(self.folder, label, shape)
            except (ModelError, OSError, ValueError) as error:
                is_ours = isinstance(error, ModelError)
                properties["No values"] = sentence(str(error)) if is_ours else "Its file is missing."
            else:
                tensor.dtype, tensor.size_bytes = values.dtype.name, values.nbytes
                self.draft.show_values(tensor, values)

    def _tensor(self, name: str) -> FileTensor:
        tensor = FileTensor(name=name)
        if made := self.tensors.get(name):
            tensor.shape, tensor.inferred = list(made.shape), True
            tensor.dtype = next((generic for generic, dtype in TYPES.items() if dtype == made.dtype), None)
        if entry := self.parsed.quantisation.get(name):
            tensor.properties = {key.replace("op-name", "Quantised by"): text(v) for key, v in entry.items()}
        return tensor

    def _parts(self, start: int, end: int, separator: str) -> Iterator[tuple[int, int]]:
        """The spans between the separators that lie in no bracket."""
        depth = 0
        for mark in re.compile(rf"[][(){separator}]").finditer(self.code, start, end):
            depth += (mark[0] in "([") - (mark[0] in ")]")
            if mark[0] == separator and (depth == 0 or separator == ";"):
                yield start, mark.start()
                start = mark.end()
        if self.source[start:end].strip():
            yield start, end

    def _is_balanced(self, start: int, end: int) -> bool:
        """False for what lies between the outer brackets of `f(x) + g(y)`."""
        depth = 0
        for letter in re.findall(r"[()]", self.code[start:end]):
            depth += 1 if letter == "(" else -1
            if depth < 0:
                return False
        return True

    def _text(self, start: int, end: int) -> str:
        without_comments = re.sub(r"""('[^']*'|"[^"]*")|#[^\n]*""", r"\1", self.source[start:end])
        return re.sub(r"\s*\n\s*", " ", without_comments).strip()


def _dry_run(
    folder: Path, model: syntax.Syntax, options: ImportOptions
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors that can be translated, and the reasons for the statements that cannot."""
    operations, refusals = model.operations, Refusals()
    with suppress(EdgesmithError):
        operations = quantisation.with_rounding_recognised(operations, model.quantisation)
    importer = Importer(folder, model, options, operations)
    tensors = importer.builder.tensors
    for op in operations:
        if op.kind not in (*OPERATIONS, *DECLARATIONS):
            refusals[op.node, op.kind] = UNKNOWN_OPERATOR
        elif op.kind == "variable":
            try:
                importer.translate(op)
            except (ModelError, OSError, ValueError):
                # Zeros stand in for weights that cannot be read.
                with suppress(ValueError):
                    zeros = np.broadcast_to(np.zeros((), TYPES.get(op.generic)), op.attributes["shape"])
                    tensors[op.outputs[0]] = importer.builder.constant(zeros)
        elif all(name in tensors for name in op.reads):
            with refusals.at(op.node, op.kind):
                importer.translate(op)
    return tensors, {name: reason for (name, _), reason in refusals.items()}
