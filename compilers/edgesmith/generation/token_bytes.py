"""Each token's bytes, for C programs, which have no tokenizer. Text is those of its tokens, joined."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from edgesmith.generation.model_files import ModelFiles

# GPT-2 writes printable bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + at): byte for at, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_BYTE_TOKEN = re.compile(rb"<0x([0-9A-Fa-f]{2})>")

Step = Callable[[bytes], bytes]


def token_bytes(files: ModelFiles, vocabulary: int) -> list[bytes] | None:
    """Special tokens have none. None if the tokenizer's decoder does not work a token at a time."""
    try:
        model, added = files.tokenizer["model"], files.added_tokens
        own = model["vocab"]
        pairs = own.items() if isinstance(own, dict) else ((x[0], at) for at, x in enumerate(own))
        texts = {token: text for text, token in pairs}
        texts |= {token: "" if entry.get("special") else entry["content"] for token, entry in added.items()}
        table = [texts.get(token, "").encode(errors="replace") for token in range(vocabulary)]
        decoder = files.tokenizer["decoder"] or {"type": "ByteLevel" if model.get("byte_level") else "Spaces"}
        for step in _steps(decoder):
            table = [piece and step(piece) for piece in table]
    except (AttributeError, LookupError, TypeError):
        return None
    return table


def _steps(decoder: dict[str, Any]) -> Iterator[Step]:
    match decoder["type"]:
        case "Sequence":
            yield from (step for inner in decoder["decoders"] for step in _steps(inner))
        case "ByteLevel":
            yield _from_byte_level
        case "ByteFallback":
            yield lambda x: bytes([int(found[1], 16)]) if (found := _BYTE_TOKEN.fullmatch(x)) else x
        case "Replace":
            yield _replacing(decoder["pattern"]["String"], decoder["content"])
        case "Metaspace":
            yield _replacing(decoder["replacement"], " ")
        case "BPEDecoder":
            yield _replacing(decoder["suffix"], " ")
        case "WordPiece":
            prefix = decoder["prefix"].encode()
            yield lambda x: x.removeprefix(prefix) if x.startswith(prefix) else b" " + x
        case "Spaces":
            yield lambda x: b" " + x
        case "Fuse" | "Strip":  # these only trim the ends of the whole text
            pass
        case other:
            raise LookupError(other)


def _replacing(old: str, new: str) -> Step:
    return lambda piece: piece.replace(old.encode(), new.encode())


def _from_byte_level(piece: bytes) -> bytes:
    try:
        return bytes(map(_BYTE_OF.__getitem__, piece.decode(errors="replace")))
    except KeyError:  # an added token, which is plain text
        return piece
