"""Where the import of a TFLite model starts and ends: its signature, inputs and outputs."""

import shlex

from edgesmith.errors import ModelError, OptionError
from edgesmith.formats.dimensions import Dimension
from edgesmith.formats.ports import quoted, require_known
from edgesmith.formats.tflite.stored import StoredModel, StoredTensor, Subgraph
from edgesmith.options import ImportOptions

DEFAULT_SIGNATURE = "serving_default"


def enter_signature(model: StoredModel, wanted: str | None) -> str | None:
    """Makes the signature's subgraph the model's main one, and returns its name."""
    signature = _signature(model, wanted)
    model.entry = 0 if signature is None else model.signatures[signature]
    return signature


def _signature(model: StoredModel, wanted: str | None) -> str | None:
    names = list(model.signatures)
    if wanted is None and (len(names) < 2 or DEFAULT_SIGNATURE in names):
        return DEFAULT_SIGNATURE if len(names) > 1 else next(iter(names), None)
    if wanted is None:
        raise OptionError(
            f'it has the signatures {quoted(names)}, and none is "{DEFAULT_SIGNATURE}". '
            f"Choose one, as in --signature {shlex.quote(names[0])}",
            signatures=names,
        )
    require_known("--signature", [wanted], names, "signature", signatures=names)
    return wanted


def wanted_outputs(main: Subgraph, options: ImportOptions) -> list[StoredTensor]:
    made = {tensor.name: tensor for op in main.operators for tensor in op.outputs}
    known = {tensor.name: tensor for tensor in main.inputs} | made
    require_known("--outputs", options.outputs, known, "tensor")
    wanted = [known[name] for name in options.outputs] or main.outputs
    if not wanted:
        raise ModelError("the model has no outputs.")
    return list(dict.fromkeys(wanted))


def declared_shape(tensor: StoredTensor) -> list[Dimension]:
    """`shape` holds a 1 where `signature` holds the -1 of a free dimension."""
    sizes = tensor.signature if len(tensor.signature) == len(tensor.shape) else tensor.shape
    return [None if size < 0 else size for size in sizes]
