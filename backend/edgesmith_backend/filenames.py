"""The name of an uploaded file, made safe to show, to store and to use as one part of a path."""

import unicodedata
from pathlib import PureWindowsPath

MAX_STEM_BYTES = 150
MAX_SUFFIX_BYTES = 16


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def safe_name(name: str | None, fallback: str) -> str:
    printable = "".join(letter for letter in unicodedata.normalize("NFC", name or "") if letter.isprintable())
    # Some clients send a whole path; this class splits at both kinds of slash.
    last = PureWindowsPath(printable).name.strip().lstrip(".-")
    stem, dot, suffix = last.rpartition(".")
    if not dot:
        return _cut(last, MAX_STEM_BYTES) or fallback
    return f"{_cut(stem, MAX_STEM_BYTES)}.{_cut(suffix, MAX_SUFFIX_BYTES)}"
