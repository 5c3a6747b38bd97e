"""Splits .tceasm into statements. It checks syntax only, and knows nothing of the machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from edgesmith.targets.tta.assembly.program import ProgramError

NAME = r"[A-Za-z_]\w*"
NUMBER = r"-?(?:0[xX][0-9a-fA-F]{1,4096}|0[bB][01]{1,16384}|[0-9]{1,1000})"
TERM = rf"{NAME}(?:\.\w{{1,200}}){{1,2}}"
VALUE = rf"{NUMBER}|{NAME}(?: ?[+-] ?{NUMBER})?(?: ?= ?{NUMBER})?"

_LABEL = re.compile(rf"({NAME}) ?: ?", re.ASCII)
_MOVE = re.compile(rf"(?:([?!]) ?({TERM}) )?(?:({TERM})|({VALUE})) ?-> ?({TERM})", re.ASCII)
_LONG_IMMEDIATE = re.compile(rf" ?\[ ?({TERM}) ?= ?({VALUE}) ?\]", re.ASCII)
_VALUE = re.compile(rf"({NUMBER})|({NAME})(?: ?([+-]) ?({NUMBER}))?(?: ?= ?({NUMBER}))?", re.ASCII)


class SourceError(ProgramError):
    """An error in the source, to whose message the caller adds the line number."""


@dataclass(frozen=True)
class Statement:
    line: int
    labels: tuple[str, ...]
    text: str  # with single spaces


@dataclass(frozen=True)
class MoveText:
    guard: str | None
    inverted: bool
    source: str
    is_immediate: bool
    destination: str


def statements(source: str) -> Iterator[Statement]:
    bare = "\n".join(line.partition("#")[0] for line in re.split(r"\r\n?|\n", source))
    line = 1
    *pieces, rest = bare.split(";")
    for piece in pieces:
        text, labels, at = " ".join(piece.split()), [], 0
        while label := _LABEL.match(text, at):
            labels.append(label[1])
            at = label.end()
        yield Statement(line + _leading_lines(piece), tuple(labels), text[at:])
        line += piece.count("\n")
    if rest.strip():
        raise ProgramError(
            f"line {line + _leading_lines(rest)}: the last statement does not end with a semicolon."
        )


def _leading_lines(piece: str) -> int:
    """Up to the statement itself, past labels that have lines of their own."""
    lines = piece.split("\n")
    return next((at for at, text in enumerate(lines) if text.strip() and not text.rstrip().endswith(":")), 0)


def number(text: str) -> int:
    if not re.fullmatch(NUMBER, text):
        raise SourceError(f"{text[:40]!r} is not a number. Write it as 42, -42, 0x2a or 0b101010.")
    return int(text, 0) if text.lstrip("-")[:2].lower() in ("0x", "0b") else int(text)


def value(text: str, labels: dict[str, int]) -> int:
    if not (found := _VALUE.fullmatch(text)):
        raise SourceError(f"{text[:40]!r} is neither a number nor a label.")
    literal, label, sign, offset, stated = found.groups()
    if literal:
        return number(literal)
    if label not in labels:
        raise SourceError(f"the label {label[:40]} is not defined.")
    result = labels[label] + (0 if not offset else number(offset) if sign == "+" else -number(offset))
    if stated and number(stated) != result:
        raise SourceError(f"{text[:80]} is stated, but the label gives {result}.")
    return result


def instruction(text: str) -> tuple[list[MoveText | None], list[tuple[str, str]]]:
    """The slots, and the register and value of each long immediate."""
    slots, bracket, rest = text.partition("[")
    immediates, rest, at = [], bracket + rest, 0
    while at < len(rest):
        if not (found := _LONG_IMMEDIATE.match(rest, at)):
            raise SourceError(f"{rest[at : at + 40]!r} is not a long immediate. Write it as [IU.0=900].")
        immediates.append((found[1], found[2]))
        at = found.end()
    if slots.strip() in ("", ". . ."):
        return [], immediates
    return [_move(slot.strip()) for slot in slots.split(",")], immediates


def _move(text: str) -> MoveText | None:
    if text == "...":
        return None
    if text.startswith(("{prev}", "{next}")):
        raise SourceError("moves over bridges are not supported. Connect the socket to the bus itself.")
    if not (found := _MOVE.fullmatch(text)):
        hint = (
            "Is a comma or a semicolon missing?"
            if text.count("->") > 1
            else "Write source -> destination, or ..."
        )
        raise SourceError(f"{text[:60]!r} is not a move. {hint}")
    sign, guard, term, immediate, destination = found.groups()
    return MoveText(guard, sign == "!", term or immediate, term is None, destination)
