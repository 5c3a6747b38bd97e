"""Gives each field of the records the width that its values need, and packs the records into blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.program.records import KINDS, Kind, Record

KIND_BITS = (len(KINDS) - 1).bit_length()

# The widest that each field is for MLPerf Tiny's models and MobileNetV2 on any preset: the baseline of the
# bits saved. benchmarks/tta_models.py fails if these are wider or narrower than that.
FIXED_BITS: dict[Kind, dict[str, int]] = {}


@dataclass(frozen=True)
class Field:
    """One of 0 bits is not stored: the program holds its `constant`, unless no routine needs the field."""

    name: str
    bits: int
    signed: bool = False
    constant: int | None = None

    @classmethod
    def holding(cls, name: str, values: set[int | None]) -> "Field":
        numbers = [value for value in values if value is not None]
        if len(numbers) < 2:
            return cls(name, 0, constant=numbers[0] if numbers else None)
        low, high = min(numbers), max(numbers)
        if low < 0:
            return cls(name, max(~low, high).bit_length() + 1, signed=True)
        return cls(name, high.bit_length())


Format = dict[Kind, tuple[Field, ...]]


@dataclass(frozen=True)
class Configuration:
    format: Format  # of the kinds that occur
    block_bytes: int
    streams: list[list[Record]]  # by partition
    starts: list[int]  # of each stream in `data`
    data: bytes

    @property
    def records(self) -> int:
        return sum(map(len, self.streams))

    def bits(self, fixed: bool = False) -> int:
        """Of the records, without the padding of their blocks."""
        sizes = {
            kind: KIND_BITS + sum(fixed_bits(kind, field) if fixed else field.bits for field in fields)
            for kind, fields in self.format.items()
        }
        return sum(sizes[record.kind] for stream in self.streams for record in stream)


def fixed_bits(kind: Kind, field: Field) -> int:
    return max(FIXED_BITS.get(kind, {}).get(field.name, 0), field.bits)


def _format(records: Iterable[Record], hardware: TtaHardware) -> Format:
    seen: dict[Kind, dict[str, set[int | None]]] = {}
    for record in records:
        fields = seen.setdefault(record.kind, defaultdict(set))
        for name, value in record.values.items():
            fields[name].add(value)
    found = {kind: tuple(map(Field.holding, fields, fields.values())) for kind, fields in seen.items()}
    pending = Field("pending", hardware.dma_queue.bit_length())
    return found | {"page": (*found.get("page", ()), pending), "next": (pending,)}


def _blocks(records: Sequence[Record], form: Format, hardware: TtaHardware) -> Iterator[list[Record]]:
    """While a block is read, the next is fetched. That transfer counts too, for those who wait."""
    sizes = {kind: KIND_BITS + sum(field.bits for field in fields) for kind, fields in form.items()}
    room = 8 * (hardware.config_bytes // 2) - sizes["next"]
    started = fetch = 1
    places = [0]  # in the queue, of each load and copy

    def waiting(record: Record, place: int) -> Record:
        return replace(record, values=record.values | {"pending": min(started - place, hardware.dma_queue)})

    block: list[Record] = []
    used = 0
    for record in records:
        if used + sizes[record.kind] > room:
            yield [*block, waiting(Record("next", {}), fetch)]
            started += 1
            block, used, fetch = [], 0, started
        if record.kind in ("load", "copy"):
            started += 1
            places.append(started)
        block.append(record if record.after is None else waiting(record, places[record.after]))
        used += sizes[record.kind]
    yield block


def _packed(block: list[Record], form: Format) -> bytes:
    """Each field goes least significant bit first, from bit 0 of the first byte."""
    values, widths = [], []
    for record in block:
        values += [KINDS.index(record.kind), *(record.values[field.name] or 0 for field in form[record.kind])]
        widths += [KIND_BITS, *(field.bits for field in form[record.kind])]
    bits = np.unpackbits(np.array(values, "<i4").view(np.uint8), bitorder="little").reshape(-1, 32)
    return np.packbits(bits[np.arange(32) < np.array(widths)[:, None]], bitorder="little").tobytes()


def configure(partitions: Sequence[Sequence[Record]], hardware: TtaHardware) -> Configuration:
    form, size = (
        _format((record for records in partitions for record in records), hardware),
        hardware.config_bytes // 2,
    )
    streams, starts, data = [], [], bytearray()
    for records in partitions:
        *full, last = _blocks(records, form, hardware)
        streams.append([record for block in (*full, last) for record in block])
        starts.append(len(data))
        data += b"".join(_packed(block, form).ljust(size, b"\0") for block in full) + _packed(last, form)
    kinds = {record.kind for stream in streams for record in stream}
    used: Format = {kind: form[kind] for kind in KINDS if kind in kinds}
    return Configuration(used, size, streams, starts, bytes(data))
