"""Assembles OpenASIP's parallel assembly: areas, labels and data first, then the instructions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgesmith.targets.tta.assembly import syntax
from edgesmith.targets.tta.assembly.program import Data, Instruction, Program, ProgramError
from edgesmith.targets.tta.assembly.resolving import resolve
from edgesmith.targets.tta.assembly.syntax import SourceError, Statement
from edgesmith.targets.tta.machine import AddressSpace, Machine

MAX_BYTES = 16 * 2**20
MAX_INSTRUCTIONS = 2**18
MAX_DATA_UNITS = 2**24  # given values, in all
MAX_NOTES = 20


def read_assembly(machine: Machine, path: Path) -> Program:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ProgramError(f"it is over the limit of {MAX_BYTES >> 20} MiB.")
        if b"\0" in content:
            raise ProgramError("it is not UTF-8 text. Save it again as UTF-8.")
        # Comments are often in older encodings, and everything else is ASCII.
        return assemble(machine, content.decode("utf-8-sig", errors="replace"))
    except OSError as error:
        raise ProgramError(f"{path} cannot be read: {error.strerror}.") from None
    except ProgramError as error:
        raise ProgramError(f"{path.name}: {error}") from None


@contextmanager
def _at(statement: Statement) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise ProgramError(f"line {statement.line}: {error}") from None


def assemble(machine: Machine, source: str) -> Program:
    layout = _Layout(machine)
    for statement in syntax.statements(source):
        with _at(statement):
            layout.add(statement)
    if not layout.code:
        raise ProgramError("it has no instructions. They follow a line that says CODE;")
    labels = layout.code_labels | layout.data_labels
    known: dict[str, Instruction] = {}
    notes = []
    for statement in layout.code:
        if statement.text not in known:
            said: list[str] = []
            with _at(statement):
                known[statement.text] = resolve(machine, statement.text, labels, said)
            notes += [f"line {statement.line}: {note}" for note in said]
    data, room = [], MAX_DATA_UNITS
    for statement, space, address in layout.reserved:
        with _at(statement):
            values = _values(statement.text, space, labels, machine.little_endian, room)
        room -= len(values)
        if values:
            data.append(Data(space.name, address, values))
    instructions = tuple(known[statement.text] for statement in layout.code)
    return Program(
        instructions, layout.code_labels, tuple(data), entry=layout.entry, notes=tuple(notes[:MAX_NOTES])
    )


class _Layout:
    """Gives every statement its address."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.code: list[Statement] = []
        self.reserved: list[tuple[Statement, AddressSpace, int]] = []
        self.code_labels: dict[str, int] = {}
        self.data_labels: dict[str, int] = {}
        self.entry = 0
        self.opened = False
        self.space: AddressSpace | None = None  # None in code
        self.next_address: dict[str, int] = {}

    def add(self, statement: Statement) -> None:
        keyword, *arguments = statement.text.split() or [""]
        for label in statement.labels:
            if label in self.code_labels or label in self.data_labels:
                raise SourceError(f"the label {label[:40]} is defined twice.")
            if self.space:
                self.data_labels[label] = self.next_address[self.space.name]
            else:
                self.code_labels[label] = len(self.code)
        if keyword.upper() == "CODE" and len(arguments) <= 1:
            self._open_code(statement, arguments)
        elif keyword.upper() == "DATA" and "->" not in statement.text:
            self._open_data(arguments)
        elif keyword.startswith(":"):
            self._directive(keyword, arguments)
        elif not keyword:
            return
        elif not self.opened:
            raise SourceError("a program begins with CODE; or DATA SPACE;")
        elif self.space:
            self._reserve(statement, self.space, keyword, arguments)
        elif len(self.code) == MAX_INSTRUCTIONS:
            raise SourceError(f"the program is over the limit of {MAX_INSTRUCTIONS:,} instructions.")
        else:
            self.code.append(statement)

    def _open_code(self, statement: Statement, arguments: list[str]) -> None:
        self.opened, self.space = True, None
        start = syntax.number(arguments[0]) if arguments else len(self.code)
        if not len(self.code) <= start < MAX_INSTRUCTIONS:
            raise SourceError(f"code can start at addresses {len(self.code)} to {MAX_INSTRUCTIONS - 1} here.")
        if not self.code:
            self.entry = start
        self.code += [Statement(statement.line, (), ". . .")] * (start - len(self.code))

    def _open_data(self, arguments: list[str]) -> None:
        spaces = self.machine.spaces
        if not 1 <= len(arguments) <= 2 or arguments[0] not in spaces:
            raise SourceError(f"write DATA SPACE [START]; with one of these spaces: {', '.join(spaces)}.")
        self.opened, self.space = True, spaces[arguments[0]]
        least = self.next_address.setdefault(self.space.name, self.space.min_address)
        if len(arguments) == 2:
            self.next_address[self.space.name] = syntax.number(arguments[1])
            if not least <= self.next_address[self.space.name] <= self.space.max_address:
                raise SourceError(
                    f"data in {self.space.name} can start at {least} to {self.space.max_address} here."
                )

    def _directive(self, keyword: str, arguments: list[str]) -> None:
        if keyword not in (":procedure", ":global", ":extern") or len(arguments) != 1:
            raise SourceError("the directives are :procedure NAME, :global NAME and :extern NAME.")
        if keyword == ":procedure" and arguments == ["_exit"]:
            self.code_labels[":_exit"] = len(self.code)

    def _reserve(self, statement: Statement, space: AddressSpace, keyword: str, arguments: list[str]) -> None:
        if keyword.upper() != "DA" or not arguments:
            raise SourceError("a data area holds only statements like DA 4 1 2 3 4; Open code with CODE;")
        address, size = self.next_address[space.name], syntax.number(arguments[0])
        if not 0 <= size <= space.max_address + 1 - address:
            raise SourceError(f"this does not fit in {space.name} between {address} and {space.max_address}.")
        self.reserved.append((statement, space, address))
        self.next_address[space.name] += size


def _values(
    text: str, space: AddressSpace, labels: dict[str, int], little_endian: bool, room: int
) -> tuple[int, ...]:
    _, reserved, *given = re.sub(r" ?: ?", ":", text).split()
    size = syntax.number(reserved)
    values: list[int] = []
    for item in given:
        stated, _, number = item.rpartition(":")
        value = syntax.value(number, labels)
        bits = (~value).bit_length() + 1 if value < 0 else value.bit_length()
        needed = max(-(-bits // space.width), 1)
        units = syntax.number(stated) if stated else size if len(given) == 1 else needed
        if needed > units or len(values) + units > size:
            raise SourceError(f"{item[:40]} does not fit in what is reserved for it.")
        if len(values) + units > room:
            raise SourceError(f"the data is over the limit of {MAX_DATA_UNITS:,} given values.")
        mask = (1 << space.width) - 1
        pieces = [value >> at * space.width & mask for at in range(needed)] + [mask * (value < 0)] * (
            units - needed
        )
        values += pieces if little_endian else pieces[::-1]
    return tuple(values)
