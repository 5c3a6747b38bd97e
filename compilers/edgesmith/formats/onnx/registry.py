"""The handlers, by operator. Importing `operators` fills it."""

from collections.abc import Callable
from dataclasses import dataclass

from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Results

Handler = Callable[[ImportBuilder, OnnxCall], Results]


@dataclass(frozen=True)
class Entry:
    handler: Handler
    limits: str  # for the operator table in the docs


# By title: "Conv", or "com.microsoft.QGemm" outside ONNX's own domain.
OPERATORS: dict[str, Entry] = {}


def operator(*titles: str, limits: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for title in titles:
            assert title not in OPERATORS, f"{title} has two handlers"
            OPERATORS[title] = Entry(handler, limits)
        return handler

    return register
