"""ONNX Runtime's fused attention and embeddings, as its transformer optimiser writes them."""

from collections.abc import Sequence

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.compose import attention
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.operators.products import multiply
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, ops
from edgesmith.ir.extents import Size, movement
from edgesmith.ir.tensor import INT32, INT64


def refuse_extras(node: OnnxCall, inputs: Sequence[int], flags: Sequence[str] = ()) -> None:
    """These operators have no schema in ONNX that would refuse what a handler does not read."""
    for at in (at for at in inputs if node.has_input(at)):
        raise UnsupportedError(f'its input {at}, "{node.source.inputs[at]}", is not supported')
    for name in filter(node.flag, flags):
        raise UnsupportedError(f"it sets {name}, which is not supported")


@operator("com.microsoft.Attention", limits="Not with do_rotary, a shared buffer or a mask of 4 axes")
def projected_attention(b: ImportBuilder, node: OnnxCall) -> list[Tensor | None]:
    refuse_extras(node, range(6, len(node.inputs)), ["do_rotary", "past_present_share_buffer"])
    x = multiply(b, node[0], node[1])
    x = b.binary("add", x, node[2]) if node.has_input(2) else x
    widths = node.ints("qkv_hidden_sizes") or [x.shape[-1] // 3] * 3
    q, k, v = (
        attention.split_heads(b, y, node.integer("num_heads")) for y in movement.split(b, x, 2, widths)
    )
    present = None
    if node.has_input(4) or node.wants(1):
        present = b.concat([movement.reshape(b, y, (1, *b.shape(y))) for y in (k, v)], 0)
        present = b.concat([node[4], present], 3) if node.has_input(4) else present
        k, v = (movement.squeeze(b, y, [0]) for y in movement.split(b, present, 0, [1, 1]))
    return [_masked(b, node, (q, k, v), b.shape(q)[2], node.optional(3), node.optional(5)), present]


@operator("com.microsoft.MultiHeadAttention", limits="Not with packed inputs or a shared buffer")
def multi_head_attention(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    refuse_extras(node, range(8, len(node.inputs)))
    if not node.has_input(2):
        raise UnsupportedError("it has keys and values packed in one input")
    heads, start = [], 0
    for x in (node[at] for at in range(3)):
        width = x.shape[-1] * (x.shape[1] if x.rank == 4 else 1)
        if x.rank != 4:  # else it is a cross attention's cache, which has its bias already
            if node.has_input(3):
                x = b.binary("add", x, b.slice(node[3], {0: slice(start, start + width)}))
            x = attention.split_heads(b, x, node.integer("num_heads"))
        heads.append(x)
        start += width
    q, k, v = heads
    new = b.shape(k)[2]
    if node.has_input(6):
        k, v = b.concat([node[6], k], 2), b.concat([node[7], v], 2)
    return [_masked(b, node, (q, k, v), new, node.optional(4), node.optional(5)), k, v]


def _masked(
    b: ImportBuilder,
    node: OnnxCall,
    heads: Sequence[Tensor],
    new: Size,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """`new` of the keys are not from the cache."""
    (batch, _, queries, _), keys = b.shape(heads[0]), b.shape(heads[1])[2]
    biases = [bias] if bias else []
    if mask:
        fill = node.real("mask_filter_value", -1e4)
        biases.append(
            b.shared((mask, keys, fill), lambda: b.select(_kept_keys(b, mask, batch, keys), 0, fill))
        )
    if node.flag("unidirectional"):
        biases.append(attention.causal_bias(b, b.scalar(keys - new, INT64), queries, keys))
    return attention.attend(b, heads, node.real("scale", 0), biases)


def _kept_keys(b: ImportBuilder, mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """[batch, 1, query or 1, key], from a mask, or from where each sample's keys end and perhaps start."""
    sizes = b.shape(mask)
    if mask.rank in (2, 3):
        rows = sizes[1] if mask.rank == 3 else 1
        return b.binary("lt", 0, movement.reshape(b, mask, (sizes[0], 1, rows, sizes[-1])))
    if sizes not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"its mask {mask} is not [batch], [2 * batch], or of 2 or 3 axes")
    key, limits = attention.positions(b, keys), b.cast(mask, INT64)
    parts = [limits] if sizes == (batch,) else movement.split(b, limits, 0, [batch, batch])
    end, *start = (movement.reshape(b, part, (batch, 1, 1, 1)) for part in parts)
    kept = b.binary("lt", key, end)
    return b.binary("and", kept, b.binary("le", start[0], key)) if start else kept


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(b: ImportBuilder, node: OnnxCall) -> Tensor:
    refuse_extras(node, (), ["is_packed_batching"])
    x, places, rotated = node[0], node[1], node.integer("rotary_embedding_dim", 0)
    if node.real("scale", 1) != 1 or rotated not in (0, 2 * node[2].shape[-1]):
        raise UnsupportedError("it has a scale, or tables that are wider than half its rotary_embedding_dim")
    if x.rank != 4:
        count = node.integer("num_heads", 0) if rotated else x.shape[-1] // (2 * node[2].shape[-1])
        x = attention.split_heads(b, x, count)
    if places.rank < 2:  # the first token's
        places = b.binary("add", attention.positions(b, b.shape(x)[2]), b.reshape(places, (1, 1)))
    cos, sin = (attention.angles(b, node[at], places) for at in (2, 3))
    y = attention.rotate(b, x, cos, sin, node.flag("interleaved"))
    return y if node[0].rank == 4 else attention.merge_heads(b, y)


@operator("com.microsoft.EmbedLayerNormalization")
def embed_and_normalise(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    if node[0].rank != 2:
        raise ModelError(f"its tokens {node[0]} must be [batch, token]")
    batch, tokens = b.shape(node[0])
    places = node[8] if node.has_input(8) else attention.positions(b, tokens)
    total = b.binary("add", b.add(ops.Gather(0), node[2], node[0]), b.add(ops.Gather(0), node[3], places))
    if node.has_input(1):
        total = b.binary("add", total, b.add(ops.Gather(0), node[4], node[1]))
    y = b.binary("mul", b.add(ops.Normalise(node.real("epsilon", 1e-12)), total), node[5])
    if node.has_input(7):
        lengths = b.reduce("sum", b.cast(b.binary("eq", node[7], 1), INT32), [1], keep=False)
    else:
        lengths = movement.expand(b, b.constant(0, INT32), [batch])
    return [b.binary("add", y, node[6]), lengths, total]
