"""Translates all of a model that can be translated, to learn its tensors' shapes and every refusal."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edgesmith.errors import EdgesmithError
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.file_draft import UNKNOWN_OPERATOR, Refusals, sentence
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import Typed
from edgesmith.formats.onnx.importer import prepare
from edgesmith.formats.onnx.source import Declaration, declaration_of, load_message, parse_model
from edgesmith.formats.onnx.translate import Translator
from edgesmith.formats.onnx.types import dtype_of, held_type
from edgesmith.ir import DType, Shape, Tensor
from edgesmith.options import ImportOptions


@dataclass
class DryRun:
    types: dict[str, tuple[DType, Shape]] = field(default_factory=dict)  # of the main graph's tensors
    refusals: Refusals = field(default_factory=Refusals)


def dry_run(path: Path, options: ImportOptions) -> DryRun:
    """It finds nothing where the import cannot start, as when sizes are not pinned."""
    found, builder = DryRun(), ImportBuilder(Bounds(options.bounds))
    try:
        model = load_message(path)
        declared = {item.name: declaration_of(item.type) for item in model.graph.value_info}
        source = parse_model(model, path.parent)
        del model
        nodes, _, frame = prepare(source, options, builder)
    except EdgesmithError:
        return found
    translator = Translator(source, builder)
    for node in nodes:
        with found.refusals.at(node.name, node.title):
            translator.walk([node], frame)
        for name in filter(None, node.outputs):
            made = frame.values.get(name)
            if not isinstance(made, Typed):
                # The readers of a constant may need its values, which a stand-in lacks.
                reads = (frame.values.get(each) for each in node.reads)
                is_computed = any(_is_computed(value) for value in reads)
                frame.values[name] = _stand_in(builder, name, declared.get(name)) if is_computed else None
            elif isinstance(made.value, Tensor) and not builder.varies(made.value):
                found.types[name] = made.dtype, made.value.shape
    for each in translator.refusals:
        found.refusals[each.node, each.title] = sentence(each.reason) if each.reason else UNKNOWN_OPERATOR
    return found


def _is_computed(value: object) -> bool:
    return isinstance(value, Typed) and isinstance(value.value, Tensor) and not value.value.is_constant


def _stand_in(builder: ImportBuilder, name: str, declared: Declaration | None) -> Typed | None:
    """For the output of a refused node, if the file states its shape: the nodes after it can then be judged."""
    if declared and declared.shape is not None:
        sizes = [size for size in declared.shape if isinstance(size, int)]
        if len(sizes) == len(declared.shape):
            with suppress(EdgesmithError):
                dtype = dtype_of(declared.element_type)
                return Typed(builder.input(name, sizes, held_type(dtype)), dtype)
    return None
