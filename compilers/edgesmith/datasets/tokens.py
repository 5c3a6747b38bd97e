"""Turns text into a transformer's inputs, with the tokenizers library and a tokenizer.json."""

import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from edgesmith.datasets.extras import needs_extra
from edgesmith.datasets.feed import Feed
from edgesmith.datasets.ranged import RangedAxes, lone_length
from edgesmith.datasets.values import Input
from edgesmith.errors import DataError
from edgesmith.ir import Array, Tensor
from edgesmith.ir.tokens import token_roles
from edgesmith.options import TOKENIZER

MAX_TOKENIZER_BYTES = 64 * 2**20

_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")


def takes_tokens(ports: Sequence[Tensor]) -> bool:
    return token_roles(ports).count("ids") == 1


def find_tokenizer(*paths: Path) -> Path | None:
    return find_beside([TOKENIZER], *paths)


def find_beside(names: Sequence[str], *paths: Path) -> Path | None:
    """The first folder or zip with a file of one of these names, among these and the folders that hold them."""
    for path in map(Path.absolute, paths):
        # A model hub's folder has its models in onnx/.
        for place in (path, path.parent, *([path.parent.parent] if path.parent.name == "onnx" else [])):
            if any(holds(place, name) for name in names):
                return place
    return None


def holds(place: Path, name: str) -> bool:
    return os.path.isfile(place / name) or bool(_packed_name(place, name))  # noqa: PTH113, as it never raises


def read_tokenizer(path: Path) -> bytes:
    return read_beside(path, TOKENIZER)


def read_beside(path: Path, name: str) -> bytes:
    """A tokenizer or a file that goes with one: from that file, or the folder or zip that holds it."""
    title = f"The {'tokenizer' if name == TOKENIZER else name} of {path.name}"
    try:
        if member := _packed_name(path, name):
            with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
                content = stream.read(MAX_TOKENIZER_BYTES + 1)
        else:
            with (path / name if path.is_dir() else path).open("rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, MAX_TOKENIZER_BYTES) + 1)
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise DataError(f"{title} cannot be read: {cause}.") from None
    if len(content) > MAX_TOKENIZER_BYTES:
        raise DataError(f"{title} is over the limit of {MAX_TOKENIZER_BYTES >> 20} MiB.")
    return content


def _packed_name(path: Path, name: str) -> str | None:
    """The topmost file of this name in a zip."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [each for each in archive.namelist() if PurePosixPath(each).name == name]
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return None
    return min(names, key=len, default=None)


def token_feeds(
    count: int,
    text: Callable[[int], Sequence[str]],
    tokenizer: bytes | None,
    ports: Sequence[Tensor],
    ranges: Mapping[str, RangedAxes],
) -> list[Feed]:
    """Each sample is a text or a pair, which is truncated or padded to the input's length.

    If that has a range, a run is only as long as its longest text.
    """
    roles = token_roles(ports)
    if None in roles or roles.count("ids") != 1 or len({port.shape for port in ports}) > 1:
        raise DataError(
            "it holds text, which needs a model that takes input_ids and perhaps attention_mask, token_type_ids "
            f"and position_ids, all of one shape. This one takes {', '.join(map(str, ports))}."
        )
    if tokenizer is None:
        raise DataError(
            f"it holds text, which needs the model's {TOKENIZER}. Put that beside the model or among the data, "
            "or name it with --tokenizer."
        )
    shape = ports[0].shape
    length = next((size for size in reversed(shape) if size > 1), 1)
    encode, batch = _encoder(tokenizer, length), ports[0].size // length

    owns = [lone_length(port, ranges.get(port.name, {}), length) for port in ports]
    axis, shortest = owns[0] if owns[0] and len(set(owns)) == 1 else (None, length)

    @functools.lru_cache(maxsize=batch)
    def encoding(index: int) -> Any:
        parts = text(index)
        return encode(parts[0] if len(parts) == 1 else tuple(parts))

    def item(role: str, index: int) -> Array:
        first, mask = index - index % batch, encoding(index).attention_mask
        run = range(first, min(first + batch, count)) if axis is not None else ()
        size = max([shortest, *(sum(encoding(at).attention_mask) for at in run)])
        kept = slice(length - size, None) if mask[-1] else slice(size)
        if role == "positions":
            return np.maximum(np.cumsum(mask[kept], dtype=np.int64) - 1, 0)
        return np.array(getattr(encoding(index), role)[kept], np.int64)

    return [
        Feed(Input(port, None), count, functools.partial(item, str(role)), batch, ranged_axis=axis)
        for port, role in zip(ports, roles, strict=True)
    ]


def load_tokenizer(content: bytes) -> tuple[Any, Any]:
    """The library's `Tokenizer`, and its compiled form."""
    with needs_extra("text"):
        import tokenizers

    try:
        tokenizer = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
        return tokenizer, tokenizer.compile()
    except ValueError as error:
        raise DataError(f"its {TOKENIZER} cannot be read ({str(error)[:200]}). Copy it again.") from None


def _encoder(content: bytes, length: int) -> Callable[[Any], Any]:
    tokenizer, compiled = load_tokenizer(content)
    import tokenizers

    if own := tokenizer.padding:
        padding = tokenizers.Padding(own.direction, own.pad_id, own.pad_type_id, own.pad_token, length)
    else:
        ids = (compiled.token_to_id(token) for token in _PAD_TOKENS)
        padding = tokenizers.Padding(
            pad_id=next((each for each in ids if each is not None), 0), length=length
        )
    truncation = tokenizers.Truncation(length)

    def encode(text: Any) -> Any:
        try:
            encoded = compiled.encode(text, padding=padding, truncation=truncation)
        except ValueError as error:
            raise DataError(f'"{str(text)[:40]}" cannot be made {length} tokens ({error}).') from None
        if len(encoded) != length:
            raise DataError(f"the model takes {length} tokens, too few for any text. Pin more with --dim.")
        return encoded

    return encode
