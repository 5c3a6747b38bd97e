"""The image unit's gather: from windows of the banks, or from held lines, to the lanes."""

from typing import NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value

from edgesmith.targets.tta.core.units import HELD_LINES
from edgesmith.targets.tta.rtl.logic import any_of, byte_at, registered, wire, words
from edgesmith.targets.tta.rtl.pipeline import Pipeline
from edgesmith.targets.tta.rtl.stalls import Seen, Stall
from edgesmith.targets.tta.rtl.storage import BankedMemory
from edgesmith.targets.tta.rtl.unit import Unit
from edgesmith.targets.tta.rtl.units.addresses import SCALARS, VECTORS, Load
from edgesmith.targets.tta.rtl.units.lane_map import LaneMap


class _Selection(NamedTuple):
    """A window of the banks, and what to do with it. These follow the clock and not the steps."""

    window: Value
    sources: Value  # each lane's bank
    takes: Value  # by lane: this round has its byte
    fills: Value  # by held line
    picks: Value  # the lanes' bytes come from the held lines, at `place`
    place: Value
    has_advanced: Value  # this is the first cycle of a step


def gather(
    unit: Unit,
    p: Pipeline,
    load: Load,
    lane_map: LaneMap,
    pixels: Value,
    memory: BankedMemory,
    advances: Value,
) -> Value:
    """Reads a window a cycle, and stalls the core until the last. Gives the lanes' bytes, and moves `p` on.

    Where lines are held, a miss reads each pixel's line in a round of its own, and a last round picks from the lines.
    """
    m, lanes, banks = unit.m, unit.hardware.lanes, memory.banks
    own, other = lane_map.views
    is_other, is_scalar = unit.runs(p, "image_other"), unit.runs(p, *SCALARS)
    turn, cursor = Signal(range(lanes + 1)), Signal(banks.address_bits)
    is_ready, is_under_way, is_last_of_many, is_done = Signal(), Signal(), Signal(), Signal()

    def is_loading(seen: Seen) -> Value:
        return any_of(seen(unit.triggers[name]) for name in VECTORS) & ~seen(is_done)

    def is_finishing(seen: Seen) -> Value:
        is_own_only = own.is_one_round | lane_map.suits_lines & seen(load.is_held)
        is_only = Mux(seen(unit.triggers["image_other"]), other.is_one_round, is_own_only)
        return seen(is_ready) & Mux(seen(is_under_way), seen(is_last_of_many), is_only)

    stall = Stall(unit, p, advances, [is_ready, is_under_way, is_last_of_many, is_done])
    is_active, is_last = wire(m, is_loading(stall.now) & is_ready), wire(m, is_finishing(stall.now))
    uses_lines = wire(m, unit.runs(p, "image_next") & lane_map.suits_lines & ~own.is_one_round)
    last_turn = Mux(uses_lines, pixels, Mux(is_other, other.last_round, own.last_round))
    stall.update(is_ready, lane_map.stays_ready)
    stall.update(is_under_way, ~advances & (is_under_way | is_active))
    stall.update(is_last_of_many, turn + 1 == last_turn)
    stall.update(is_done, ~advances & (is_done | is_active & is_last))
    stall.holds_while(lambda seen: is_loading(seen) & ~is_finishing(seen))
    start = wire(m, Mux(is_under_way, cursor, p(load.address)))
    next_window = p(load.address) + Mux(is_other, other.starts.read(turn), own.starts.read(turn))
    m.d.sync += turn.eq(Mux(advances, 0, turn + is_active))
    m.d.sync += cursor.eq(Mux(uses_lines, start + own.pitch, next_window))
    window = memory.read_port(start, is_active | is_scalar)

    count, in_order = max(lanes, 4), wire(m, is_scalar | uses_lines)
    sources = [Signal(banks.bank_bits, name=f"source{lane}", reset_less=True) for lane in range(count)]
    takes, fills, picks = Signal(count), Signal(min(HELD_LINES, lanes)), Signal()
    place = Signal.like(load.place)
    first_bank = wire(m, Mux(in_order, start, p(load.address))[: banks.bank_bits])
    for lane, source in enumerate(sources):
        mapped = min(lane, lanes - 1)
        bank = Mux(is_other, other.banks[mapped], own.banks[mapped])
        is_due = Mux(is_other, other.rounds[mapped], own.rounds[mapped]) == turn
        m.d.sync += [
            source.eq(first_bank + Mux(in_order, lane, bank)),
            takes[lane].eq(is_scalar | is_active & is_due),
        ]
    m.d.sync += [picks.eq(is_active & uses_lines & is_last), place.eq(p(load.place))]
    m.d.sync += fills.eq(Cat(is_active & uses_lines & ~is_last & (turn == at) for at in range(len(fills))))

    unit.leave_memory(p, *VECTORS, *SCALARS)
    selection = _Selection(window, Cat(sources), takes, fills, picks, place, registered(m, advances))
    if not p.cut(1):
        return _to_lanes(m, selection, lane_map)
    # The banks lie far apart, so this cut goes straight behind them. The rounds then end a cycle late, not a step.
    late = _to_lanes(m, _Selection(*(registered(m, each) for each in selection)), lane_map)
    return _held(m, late, selection.has_advanced)


def _to_lanes(m: Module, selection: _Selection, lane_map: LaneMap) -> Value:
    window, sources, takes, fills, picks, place, has_advanced = selection
    count, lanes = len(takes), lane_map.lanes
    read = wire(m, Cat(byte_at(window, each) for each in words(sources, len(sources) // count, count)))
    lines = [Signal(8 * lanes, name=f"line{at}", reset_less=True) for at in range(len(fills))]
    for line, is_filled in zip(lines, fills, strict=True):
        with m.If(is_filled):
            m.d.sync += line.eq(read)
    picked = wire(m, Cat(byte_at(line, place) for line in lines))
    so_far = Signal(len(read), reset_less=True)
    gathered = Cat(
        Mux(
            takes[lane] & ~picks, new, Mux(picks, byte_at(picked, lane_map.pixels[min(lane, lanes - 1)]), old)
        )
        for lane, (new, old) in enumerate(zip(words(read, 8, count), words(so_far, 8, count), strict=True))
    )
    gathered = wire(m, gathered)
    m.d.sync += so_far.eq(gathered)
    return _held(m, gathered, has_advanced)


def _held(m: Module, value: Value, has_advanced: Value) -> Value:
    """The value as it was in the step's first cycle: the next load's rounds begin while the core is stalled."""
    kept = Signal(len(value), reset_less=True)
    result = wire(m, Mux(has_advanced, value, kept))
    m.d.sync += kept.eq(result)
    return result
