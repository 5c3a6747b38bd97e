import random
from dataclasses import replace

import numpy as np
import pytest

from edgesmith.targets.tta.assembly import ProgramError, Terminal
from edgesmith.targets.tta.machine import ALWAYS, MachineError, Socket, read_adf
from edgesmith.targets.tta.scheduler import Code, schedule
from edgesmith.targets.tta.simulator import Simulator
from tests.compilers.targets.tta.machines import PLUGINS, vector_machine
from tests.compilers.targets.tta.programs import OUTPUT, WEIGHTS, check_seed, convolution


def moves(program):
    return [move for instruction in program.instructions for move in instruction.moves if move]


def register_writes(program):
    return sum(move.destination.index is not None for move in moves(program))


@pytest.mark.parametrize("seed", [*range(1, 6), *range(8, 16), 47, 155, 197, 206, 312])
def test_random_programs_on_random_machines(seed):
    check_seed(seed)


@pytest.mark.parametrize(
    ("buses", "depth", "unrolled", "interval", "most_cycles_a_pixel"),
    [
        (8, 512, False, 1, 512 / 0.98),
        (8, 64, False, 1, 73),
        (8, 9, True, 10, 11),
        (2, 9, True, 20, 22),
        (1, 16, False, 4, 75),
    ],
)
def test_convolution(buses, depth, unrolled, interval, most_cycles_a_pixel):
    lanes, pixels = 8, 20
    machine = vector_machine(lanes, buses)
    program = schedule(machine, convolution(lanes, depth, pixels, unrolled))
    image = np.random.default_rng(0).integers(-128, 128, (pixels + 1, depth, lanes), np.int8)
    simulator = Simulator(machine, program, plugins=PLUGINS)
    simulator.write("data", 0, image[1:].tobytes())
    simulator.write("data", WEIGHTS, image[0].tobytes())
    use = simulator.run().total

    sums = (image[1:].astype(np.int32) * image[0]).sum(axis=1)
    assert simulator.read("data", OUTPUT, pixels * lanes) == (sums >> 4).astype(np.int8).tobytes()
    assert [loop.interval for loop in program.loops] == [interval]
    assert use.unit_work["mac"] == lanes * depth * pixels
    assert use.cycles <= most_cycles_a_pixel * pixels
    assert register_writes(program) == 0


def test_bypassing_sharing_and_dead_results():
    code = Code()
    x = code.op("ld32", 0)
    code.op("mul", x, 7)
    for address in (4, 8, 12):
        code.do("st32", address, x)
    program = schedule(vector_machine(), code)
    assert [str(move.destination) for move in moves(program)].count("lsu.v") == 1
    assert len(moves(program)) == 5


def test_an_invariant_operand_is_written_before_the_loop():
    code = Code()
    weights = code.op("next", 0, unit="weights")
    with code.loop(100):
        code.do("vmac", code.op("next", 1, unit="image"), weights)
    program = schedule(vector_machine(vector_registers=1), code)
    (loop,) = program.loops
    assert (loop.interval, len([*filter(None, program.instructions[loop.address].moves)])) == (1, 2)
    assert [move.destination for move in moves(program)].count(Terminal("mac", "b")) == 1


def test_regions_count_their_calls():
    code = Code()
    with code.procedure("work"), code.loop(50):
        code.do("vmac", 0, 0)
    for name, calls in (("once", 1), ("twice", 2)):
        with code.region(name):
            for _ in range(calls):
                code.call("work")
    machine = vector_machine()
    counters = Simulator(machine, schedule(machine, code), plugins=PLUGINS).run()
    assert {name: use.unit_triggers["mac"] for name, use in counters.regions.items()} == {
        "program": 0, "once": 50, "twice": 100,
    }  # fmt: skip


@pytest.mark.parametrize(
    "name", ["machines/lotta_lite", "machines/4c", "machines/minimal_llvm_hwloop", "fft/machine"]
)
def test_openasip_machines(corpus, name):
    machine = read_adf(corpus.parent / "tta" / "cases" / f"{name}.adf")
    load, store, order = ("ld32", "st32", "little") if machine.little_endian else ("ldw", "stw", "big")
    space = next(unit.address_space for unit in machine.function_units if unit.operation(load))
    code = Code()
    total, address = code.variable(0), code.variable(64)
    with code.loop(10):
        code.op("add", total, code.op(load, address), into=total)
        code.op("add", address, 4, into=address)
    code.do(store, 32, total)
    words = random.Random(0).choices(range(2**28), k=10)
    simulator = Simulator(machine, schedule(machine, code), plugins=PLUGINS)
    simulator.write(space, 64, b"".join(word.to_bytes(4, order) for word in words))
    simulator.run()
    assert int.from_bytes(simulator.read(space, 32, 4), order) == sum(words)


def with_registers(size):
    machine = vector_machine()
    return replace(
        machine, register_files=(replace(machine.register_files[0], size=size), machine.register_files[1])
    )


def test_too_few_registers_names_the_least_that_would_do():
    code = Code()
    values = [code.op("ld32", 4 * at) for at in range(6)]
    with code.when(code.op("ld32", 0)):
        for at, value in enumerate(values):
            code.do("st32", 64 + 4 * at, value)
    with pytest.raises(MachineError, match="rf has 3 registers, too few for the program; 6 would do"):
        schedule(with_registers(3), code)
    schedule(with_registers(6), code)


def test_errors_name_what_is_missing():
    machine, code = vector_machine(), convolution(64, 9, 4, unrolled=False)
    mac = machine.units["mac"]
    narrow = replace(mac.ports[1], input=Socket("narrow", ("b7",)))
    units = tuple(
        replace(mac, ports=(mac.ports[0], narrow, mac.ports[2])) if u is mac else u
        for u in machine.function_units
    )
    small = replace(machine.address_spaces[1], max_address=3)
    plain = replace(
        machine,
        buses=tuple(replace(bus, guards=(ALWAYS,)) for bus in machine.buses),
        control=replace(machine.control, loop_depth=0),
    )
    for broken, message in [
        (replace(machine, function_units=units), r"No bus of 512 bits or more joins weights\.r to mac\.b"),
        (
            replace(machine, function_units=machine.function_units[:4] + machine.function_units[5:]),
            "No function unit has the operation drain",
        ),
        (
            replace(machine, address_spaces=(machine.address_spaces[0], small)),
            r"holds 4 instructions; \d+ would do",
        ),
        (plain, "no bus to a jump of gcu has a guard"),
    ]:
        with pytest.raises(MachineError, match=message):
            schedule(broken, code)


def test_recursion_is_refused():
    code = Code()
    with code.procedure("again"):
        code.call("again")
    code.call("again")
    with pytest.raises(ProgramError, match="recursive"):
        schedule(vector_machine(), code)
