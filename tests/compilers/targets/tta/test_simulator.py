"""What OpenASIP's cases leave out: stalls, loops, faults and damaged input."""

import random
from dataclasses import replace

import pytest

from edgesmith.targets.tta.assembly import Move, Terminal, assemble
from edgesmith.targets.tta.encoding import Binary, encode, fitted_encoding, fixed_width, machine_encoding
from edgesmith.targets.tta.machine import Register
from edgesmith.targets.tta.simulator import SimulationError, Simulator, library
from tests.compilers.targets.tta.machines import PLUGINS, vector_machine

MACHINE = vector_machine(delay_slots=1, ports=1)


def simulate(text, **changes):
    simulator = Simulator(MACHINE, replace(assemble(MACHINE, f"CODE; {text}"), **changes), plugins=PLUGINS)
    return simulator, simulator.run(1000)


def test_stalls_are_counted_apart_and_leave_the_schedule_intact():
    """The DMA loses one cycle's port to the load, whose result still takes two unstalled cycles."""
    text = """10 -> dma.t.begin; 1 -> dma.t.mark; 100 -> lsu.t.ld32;
              0 -> dma.t.await, lsu.r -> rf.0; lsu.r -> rf.1; DATA data 100; DA 4 77;"""
    simulator, counters = simulate(text, regions=("before", "after"))
    assert [simulator[Register("rf", index)] for index in (0, 1)] == [0, 77]
    assert (counters.total.cycles, counters.total.stalls, counters.total.unit_stalls["dma"]) == (13, 8, 8)
    assert [use.cycles for use in counters.regions.values()] == [2, 11]
    assert (counters.total.bus_moves["b0"], counters.total.bus_moves["b1"]) == (5, 1)
    assert simulator.read("data", 0, 11) == b"\1" * 10 + b"\0"


def test_nested_hardware_loops_and_calls():
    text = """3 -> gcu.t.hwloop, 3 -> gcu.n; ...;
                4 -> gcu.t.hwloop, 1 -> gcu.n; ...;
                  alu.r -> alu.t.add, 1 -> alu.b;
              gcu.ra -> rf.1; other -> gcu.t.call; ...; rf.1 -> gcu.t.jump; ...;
              other: gcu.ra -> gcu.t.jump; alu.r -> rf.0;"""
    simulator, counters = simulate(text)
    assert simulator[Register("rf", 0)] == 12
    assert counters.executions == (1, 1, 3, 3, 12, *[1] * 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 -> alu.b, 2 -> alu.b;", "port conflict: buses b0 and b1 both write alu.b"),
        ("0 -> lsu.t.ld32, 0 -> image.t.next;", "port conflict: data allows 1 accesses"),
        ("...; 2 -> lsu.t.ld32;", "cycle 1, instruction 1: unit lsu: bad address: 2 is not a multiple of 4"),
        ("262144 -> lsu.t.st32;", "bad address: 4 units at 262144"),
        ("9 -> gcu.t.jump; ...;", "bad address: a jump to 9"),
        ("0 -> gcu.t.jump; 0 -> gcu.t.jump;", "in the delay slots"),
        ("0 -> gcu.t.hwloop, 1 -> gcu.n; ...; ...;", "a count of 0"),
        ("0 -> gcu.t.jump; ...;", "not ended after 1,000 cycles"),
        ("5 -> dma.t.mark;", "no region 5"),
    ],
)
def test_faults(text, message):
    with pytest.raises(SimulationError, match=message):
        simulate(text)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Move(1, Terminal("rf", "w0", 1)), "bus conflict: buses b0 and b1 both drive socket"),
        (Move(Terminal("rf", "r0", 3), Terminal("alu", "b")), "port conflict: .* both rf.2 and rf.3"),
    ],
)
def test_conflicts_that_the_assembler_would_refuse(second, message):
    (first,) = assemble(MACHINE, "CODE; rf.r0.2 -> rf.0;").instructions
    with pytest.raises(SimulationError, match=message):
        simulate("...;", instructions=(replace(first, moves=(first.moves[0], second, *first.moves[2:])),))


def test_it_runs_the_binary_and_survives_a_damaged_one(monkeypatch):
    program = assemble(MACHINE, "CODE; 5 -> rf.0; rf.0 -> alu.t.add, 2 -> alu.b; alu.r -> rf.1;")
    words = encode(machine_encoding(MACHINE), program).words
    chance, outcomes = random.Random(0), set()
    for _ in range(25):
        at = chance.randrange(len(words[1]) - 64, len(words[1]))
        flipped = words[1][:at] + "10"[int(words[1][at])] + words[1][at + 1 :]
        monkeypatch.setattr(library, "encode", lambda *_, word=flipped: Binary((words[0], word, words[2])))
        try:
            simulator = Simulator(MACHINE, program, plugins=PLUGINS)
            simulator.run(100)
            outcomes.add(simulator[Register("rf", 1)])
        except SimulationError:
            outcomes.add("refused")
    assert {7, "refused"} < outcomes


def test_encodings_shrink_to_the_machine_and_the_program():
    small = vector_machine(buses=2)
    program = assemble(MACHINE, "CODE; 5 -> rf.0; ...; rf.0 -> alu.t.add, 1 -> alu.b;")
    assert fixed_width([MACHINE], small) == 2 * max(slot.width for slot in machine_encoding(MACHINE).buses)
    # Bus 0: 3 bits of immediate or one register, to one of two places or none. Bus 1: one bit each way.
    assert [slot.width for slot in fitted_encoding(MACHINE, program, sparse=False).buses] == [
        4 + 2,
        1 + 1,
        *[0] * 6,
    ]
