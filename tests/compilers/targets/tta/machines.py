"""Machines and unit behaviours for the tests of the TTA tools."""

from pathlib import Path

from edgesmith.targets.tta.machine import (
    ALWAYS,
    AddressSpace,
    Bus,
    ControlUnit,
    FunctionUnit,
    Guard,
    Hold,
    ImmediateUnit,
    Machine,
    Operation,
    Port,
    Register,
    RegisterFile,
    Result,
    Socket,
    Template,
    UnitPort,
)

PLUGINS = {"plugin.c": Path(__file__).with_name("test_units.c").read_bytes()}
ARITHMETIC = ("add", "sub", "mul", "xor", "and", "ior", "shl", "shru", "eq", "gtu")


class Wiring:
    """Makes ports, each on the buses that `choose` gives."""

    def __init__(self, choose):
        self.choose, self.count = choose, 0

    def socket(self):
        self.count += 1
        return Socket(f"s{self.count}", tuple(self.choose()))

    def into(self, name, width=32):
        return Port(name, width, input=self.socket(), triggers=name == "t")

    def out(self, name, width=32):
        return Port(name, width, output=self.socket())

    def file(self, name, size, width, reads=1, writes=1, **more):
        ports = [self.out(f"r{n}", width) for n in range(reads)] + [
            self.into(f"w{n}", width) for n in range(writes)
        ]
        return RegisterFile(name, size, width, tuple(ports), **more)

    def control(self, operations=("jump", "call", "hwloop"), **more):
        ports = (self.into("t"), self.into("n"), Port("ra", 32, self.socket(), self.socket()))
        listed = tuple(Operation(name, ("t", "n") if name == "hwloop" else ("t",)) for name in operations)
        return ControlUnit("gcu", ports, listed, "code", return_address="ra", **more)

    def alu(self, name, latency=lambda name: 1, holds=lambda name: ()):
        operations = tuple(
            Operation(op, ("t", "b"), (Result("r", latency(op)),), holds(op)) for op in ARITHMETIC
        )
        return FunctionUnit(name, (self.into("t"), self.into("b"), self.out("r")), operations)

    def lsu(self, name, latency=2):
        operations = (Operation("ld32", ("t",), (Result("r", latency),)), Operation("st32", ("t", "v")))
        return FunctionUnit(name, (self.into("t"), self.into("v"), self.out("r")), operations, "data")


def vector_machine(lanes=64, buses=8, delay_slots=2, ports=0, vector_registers=0):
    """Two vector loaders, a MAC with accumulators, a storer and a DMA, all fully connected."""
    names = [f"b{n}" for n in range(buses)]
    wiring, bits = Wiring(lambda: names), 8 * lanes
    guards = (ALWAYS, Guard(Register("flag", 0)), Guard(Register("flag", 0), True))

    def unit(name, ports, operations, space=None):
        return FunctionUnit(name, ports, operations, space, "stateful", (lanes,))

    def loader(name, latency):
        operations = (Operation("next", ("t",), (Result("r", latency),)), Operation("seek", ("t",)))
        return unit(name, (wiring.into("t"), wiring.out("r", bits)), operations, "data")

    mac_ports = (wiring.into("t", bits), wiring.into("b", bits), wiring.out("r", bits))
    units = (
        wiring.alu("alu"),
        wiring.lsu("lsu"),
        loader("image", 2),
        loader("weights", 3),
        unit(
            "mac", mac_ports, (Operation("vmac", ("t", "b")), Operation("drain", ("t",), (Result("r", 3),)))
        ),
        unit(
            "store", (wiring.into("t", bits),), (Operation("put", ("t",)), Operation("seek", ("t",))), "data"
        ),
        unit(
            "dma",
            (wiring.into("t"),),
            tuple(Operation(op, ("t",)) for op in ("begin", "await", "mark")),
            "data",
        ),
    )
    files = [wiring.file("rf", 16, 32, reads=2), wiring.file("flag", 1, 1)]
    return Machine(
        tuple(Bus(name, bits if at < 4 else 32, 20, True, guards) for at, name in enumerate(names)),
        units,
        (*files, *([wiring.file("vrf", vector_registers, bits)] if vector_registers else [])),
        (AddressSpace("data", 8, 0, 2**18 - 1, ports), AddressSpace("code", 8, 0, 4095)),
        wiring.control(delay_slots=delay_slots, loop_depth=2),
    )


def random_machine(chance):
    """Every port is on the first bus, so that all can be reached, and on some of the others."""
    names = [f"b{n}" for n in range(chance.choice([1, 2, 3, 4, 6, 8]))]
    density = chance.choice([0.3, 0.7, 1])
    wiring = Wiring(lambda: [names[0], *(name for name in names[1:] if chance.random() < density)])

    def holds(name):
        return (Hold("multiplier", chance.randint(0, 1), chance.randint(1, 3)),) if name == "mul" else ()

    latencies = chance.choice([[1], [1, 2], [1, 2, 5]])
    units = [
        wiring.alu(f"alu{n}", lambda _: chance.choice(latencies), holds) for n in range(chance.randint(1, 3))
    ]
    units += [wiring.lsu(f"lsu{n}", chance.randint(1, 4)) for n in range(chance.randint(1, 2))]
    results = (Result("r", chance.randint(1, 4)), Result("s", chance.randint(1, 4)))
    mix = Operation("mix", ("t",), results, settles=chance.randint(1, 2))
    units.append(
        FunctionUnit(
            "mixer", (wiring.into("t"), wiring.out("r"), wiring.out("s")), (mix,), None, "stateful", (1,)
        )
    )
    count = chance.randint(1, 2)
    files = [
        wiring.file(f"rf{n}", chance.choice([12, 16, 32]) // count, 32, chance.randint(1, 3), chance.randint(1, 2),
                    zero_register=chance.random() < 0.2)
        for n in range(count)
    ]  # fmt: skip
    watched = Register("rf0", 1)
    if chance.random() < 0.7:
        files.append(wiring.file("flags", 2, 1, guard_latency=chance.randint(0, 1)))
        watched = Register("flags", 1)
    guards = [
        Guard(watched, inverted)
        for inverted in chance.choice([[False], [True], [False, True], [False, True]])
    ]
    if chance.random() < 0.3:
        guards = [*chance.choice([guards, []]), Guard(UnitPort("alu0", "r"), guards[0].inverted)]
    widths = [chance.choice([6, 8, 12, 32]), *(chance.choice([0, 4, 8]) for _ in names[1:])]
    buses = tuple(
        Bus(
            name,
            32,
            width,
            chance.random() < 0.5,
            (ALWAYS, *(guards if name == names[0] or chance.random() < 0.3 else ())),
        )
        for name, width in zip(names, widths, strict=True)
    )
    immediates = ()
    if chance.random() < 0.5:
        slots = chance.choice(
            [(("extra", 32),), ((names[-1], 32),), ((names[0], 12), ("extra", 20)), (("extra", 14),)]
        )
        templates = (Template("plain"), Template("long", slots))
        size, signed = chance.randint(1, 2), chance.random() < 0.5
        immediates = (ImmediateUnit("iu", size, 32, (wiring.out("r"),), signed=signed, templates=templates),)
    control = wiring.control(
        ["jump", *(name for name in ("call", "hwloop") if chance.random() < 0.7)],
        delay_slots=chance.randint(0, 3),
        guard_latency=chance.randint(1, 2),
        loop_depth=chance.randint(1, 3),
    )
    spaces = (AddressSpace("data", 8, 0, 255, chance.randint(0, 2)), AddressSpace("code", 8, 0, 2**16))
    return Machine(
        buses, tuple(units), tuple(files), spaces, control, immediates, ("extra",) if immediates else ()
    )
