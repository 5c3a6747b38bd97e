"""The image unit: address generators, then a gather from the banks in one or more rounds."""

from amaranth import Cat, Mux, Value

from edgesmith.targets.tta.core.units import MAPPING_REGISTERS
from edgesmith.targets.tta.rtl.logic import any_of, wire, words
from edgesmith.targets.tta.rtl.storage import BankedMemory
from edgesmith.targets.tta.rtl.unit import Unit
from edgesmith.targets.tta.rtl.units.addresses import SCALARS, VECTORS, addresses
from edgesmith.targets.tta.rtl.units.elements import size_bits
from edgesmith.targets.tta.rtl.units.gather import gather
from edgesmith.targets.tta.rtl.units.lane_map import LaneMap


def image(unit: Unit, memory: BankedMemory, advances: Value) -> None:
    m, lanes, p = unit.m, unit.hardware.lanes, unit.memory_pipeline()
    p.cut(0)
    registers, value = unit.registers(p), unit.operand(p, 1, "image_set")
    remaps = p.wire(any_of(unit.sets(p, name) & (registers[name] != value) for name in MAPPING_REGISTERS))
    load = addresses(unit, p, registers, memory.banks)
    unit.reach_memory(p)
    mapping = {name: p(registers[name]) for name in MAPPING_REGISTERS}
    lane_map = LaneMap(m, lanes, memory.banks, mapping, p(remaps))
    is_used = p.wire(lane_map.is_used)
    is_inside = p.wire(
        Cat(
            p(load.is_in_rows)
            & (column >= p(load.first_column))
            & (column < p(load.stop_column))
            & (channel < p(load.live_channels))
            for column, channel in zip(lane_map.columns, lane_map.channels, strict=True)
        )
    )
    data = gather(unit, p, load, lane_map, mapping["pixels"][: lanes.bit_length()], memory, advances)
    fill, shift = p(registers["fill"]), size_bits(p(registers["type"]))
    fills = words(
        wire(m, Mux(shift[1], fill, Mux(shift[0], fill[:16].replicate(2), fill[:8].replicate(4)))), 8, 4
    )
    vector = Cat(
        Mux(p(is_used)[lane], Mux(p(is_inside)[lane], byte, fills[lane % 4]), 0)
        for lane, byte in enumerate(words(data, 8, lanes))
    )
    unit.give(p, VECTORS, vector)
    word = data[:32]
    unit.give(p, SCALARS, Mux(unit.runs(p, "ld8"), Cat(word[:8], word[7].replicate(24)), word))
