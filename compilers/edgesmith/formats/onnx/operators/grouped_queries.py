"""GroupQueryAttention, with which onnxruntime-genai's model builder writes a decoder's whole attention."""

import math

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.compose import attention
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.operators.attention import refuse_extras
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, ops
from edgesmith.ir.extents import Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.tensor import INT64


@operator(
    "com.microsoft.GroupQueryAttention",
    limits="With a float cache. If that has a range, only the first run's mask may hold zeros",
)
def grouped_query_attention(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    refuse_extras(node, [12, 13, *range(16, len(node.inputs))], ["sliding_window_cache"])
    q, *new = _heads(b, node)
    batch, _, queries, _ = b.shape(q)
    pasts = [node[3], node[4]] if node.has_input(3) else []
    if any(x.rank != 4 or not x.is_float for x in pasts):
        raise UnsupportedError("its cache must be floats, as [batch, head, token, depth]")
    past, total = b.shape(pasts[0])[2] if pasts else 0, node.size(6)
    last = movement.reshape(b, node[5], (batch, 1, 1, 1))  # each sample's last key
    is_appended = not pasts or (b.varies(*pasts) and 2 in b.varying_axes(pasts[0]))
    if is_appended:
        keys, offset = past + queries, b.scalar(past, INT64)
        padding = b.shared((node[5], past, keys), lambda: _padding(b, last, past, keys))
    else:
        # A cache of fixed size is a buffer, in which each sample has its own length.
        keys = max(past, total) if isinstance(past, int) and isinstance(total, int) else past
        last = b.cast(last, INT64)
        later = b.binary("sub", last, b.scalar(queries - 1, INT64))
        offset = b.binary("mul", later, b.scalar(1 - sz.equal(queries, total), INT64))
        padding = b.select(b.binary("le", attention.positions(b, keys), last), 0, -math.inf)

    if node.flag("do_rotary"):
        places = node[9] if node.has_input(9) else _places(b, offset, queries)
        cos, sin = (attention.angles(b, node[at], places) for at in (7, 8))
        q, new[0] = (attention.rotate(b, x, cos, sin, node.flag("rotary_interleaved")) for x in (q, new[0]))
    if not is_appended:
        new = [_written(b, old, x, offset, keys) for old, x in zip(pasts, new, strict=True)]
    elif pasts:
        new = [b.concat(parts, 2) for parts in zip(pasts, new, strict=True)]

    biases = [padding]
    if node.has_input(10):
        biases.append(movement.pad(b, node[10], 3, 0, keys, 0) if b.shape(node[10])[3] != keys else node[10])
    if node.integer("causal", 1):
        window = node.integer("local_window_size", -1)
        biases.append(attention.causal_bias(b, offset, queries, keys, window if window >= 0 else None))
    sinks = node.optional(11) or (b.constant([0.0]) if node.integer("smooth_softmax", 0) == 1 else None)
    y = attention.attend(b, (q, *new), node.real("scale", 0), biases, node.real("softcap", 0), sinks)
    return [y, *new]


def _heads(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    """Q, and the new K and V."""
    counts = [node.integer("num_heads"), *[node.integer("kv_num_heads")] * 2]
    if min(counts) < 1:
        raise ModelError("its numbers of heads must be positive")
    if node.has_input(1):
        rows = [node[at] for at in range(3)]
    else:
        depth = node[0].shape[-1] // sum(counts)
        rows = movement.split(b, node[0], 2, [count * depth for count in counts])
    heads = [attention.split_heads(b, x, count) for x, count in zip(rows, counts, strict=True)]
    for at, letter in enumerate("qk" if node.has_input(14) else ""):
        epsilon = node.real(f"{letter}_norm_epsilon", node.real("qk_norm_epsilon", 1e-6))
        heads[at] = b.binary("mul", b.add(ops.Normalise(epsilon, centred=False), heads[at]), node[14 + at])
    return heads


def _padding(b: ImportBuilder, last: Tensor, past: Size, keys: Size) -> Tensor:
    """The bias that hides a prompt's padding. After a prompt, a shorter sample would write into its cache's middle.

    That fails the run.
    """
    last = b.cast(last, INT64)
    is_whole = b.reduce(
        "min", b.cast(b.binary("eq", last, b.scalar(keys - 1, INT64)), INT64), [0], keep=False
    )
    fits = sz.either(sz.equal(past, 0), b.variable(is_whole, 0, 1))
    return b.select(b.binary("le", attention.positions(b, keys), b.checked(last, fits, "")), 0, -math.inf)


def _places(b: ImportBuilder, offset: Tensor, queries: Size) -> Tensor:
    """[batch or 1, token]"""

    def make() -> Tensor:
        starts = movement.reshape(b, offset, (b.shape(offset)[0] if offset.rank else 1, 1))
        return b.binary("add", attention.positions(b, queries), starts)

    return b.shared(("places", offset, queries), make)


def _written(b: ImportBuilder, past: Tensor, new: Tensor, offset: Tensor, keys: Size) -> Tensor:
    """The past up to each sample's offset, then the new tokens, and then zeros."""
    count, room = b.shape(new)[2], sz.high(keys)
    # A sample that does not fit indexes past the end of this table, which fails the run.
    end = b.binary("add", offset, b.scalar(count, INT64))
    end = b.add(
        ops.Gather(0), b.places(room + 1, dtype=INT64), b.select(b.binary("lt", offset, 0), room + 1, end)
    )
    key = attention.positions(b, keys, 1)
    token = b.binary("min", b.clamp(b.binary("sub", key, offset), 0), b.scalar(count - 1, INT64))
    moved = b.add(
        ops.GatherElements(2), new, movement.expand(b, token, (*b.shape(new)[:2], keys, new.shape[3]))
    )
    kept = past if past.shape[2] == room else movement.pad(b, past, 2, 0, keys, 0)
    return b.select(b.binary("lt", key, offset), kept, b.select(b.binary("lt", key, end), moved, 0))
