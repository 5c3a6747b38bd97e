"""The AXI4-Lite slave, through which the host loads, starts and watches the core."""

from collections.abc import Mapping
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value

from edgesmith.targets.tta.rtl import axi
from edgesmith.targets.tta.rtl.fetch import ProgramPort
from edgesmith.targets.tta.rtl.logic import any_of, one_hot_mux, wire
from edgesmith.targets.tta.rtl.register_map import ADDRESS_BITS, REGIONS, Control, Register, Status


class Region(NamedTuple):
    base: Value
    size: Value


class ControlPort:
    """Takes whole words only. While the core is busy, it refuses writes to the program and the regions."""

    def __init__(self, instruction_bits: int, instructions: int, beat_bytes: int) -> None:
        self.m, self.port, self.irq = Module(), axi.lite_port(ADDRESS_BITS), Signal(name="irq")
        self.program = ProgramPort(
            Signal(instruction_bits, name="instruction", reset_less=True),
            Signal(range(max(instructions, 2)), name="instruction_address"),
            Signal(name="loads_instruction"),
            # Its greatest value is no address, since the program counter starts from there.
            Signal(range(instructions + 2), name="program_length"),
        )
        self._instructions = instructions
        words = [Signal(32, name=f"region_word{at}") for at in range(2 * REGIONS)]
        self._stored = dict(enumerate(words, Register.REGION_BASE))
        self._stored[Register.PROGRAM_TAG] = Signal(32, name="program_tag")
        unaligned = beat_bytes.bit_length() - 1
        self.regions = [
            Region(Cat(Const(0, unaligned), base[unaligned:]), size)
            for base, size in zip(words[::2], words[1::2], strict=True)
        ]
        # The core is reset in the cycle after a start, and runs from the next on.
        self.resets, self.is_running = Signal(init=1), Signal()

    def build(self, is_idle: Value, ends: Mapping[Status, Value], shown: Mapping[int, Value]) -> None:
        """`ends` are the causes that end a run, with DONE for the halt. It is done once the core `is_idle`."""
        m, is_busy, is_done, enable = self.m, Signal(), Signal(), Signal()
        causes = {flag: Signal(name=f"cause_{flag.value}") for flag in Status if flag > Status.DONE}
        written = self._writes(is_busy)
        commands = {each: written[Register.CONTROL] & (self.port["wdata"] & each).any() for each in Control}
        ends = {**ends, Status.STOPPED: commands[Control.STOP]}
        starts = wire(m, commands[Control.START] & ~is_busy)
        m.d.sync += self.resets.eq(starts)
        with m.If(starts):
            m.d.sync += [is_busy.eq(1), is_done.eq(0), *(cause.eq(0) for cause in causes.values())]
        with m.Elif(is_busy & self.resets):
            m.d.sync += self.is_running.eq(1)
        with m.Elif(is_busy):
            m.d.sync += [cause.eq(cause | ends[flag]) for flag, cause in causes.items()]
            m.d.sync += self.is_running.eq(self.is_running & ~any_of(ends.values()))
            with m.If(~self.is_running & is_idle):
                m.d.sync += [is_busy.eq(0), is_done.eq(1)]
        with m.Elif(commands[Control.ACKNOWLEDGE]):
            m.d.sync += is_done.eq(0)
        with m.If(written[Register.INTERRUPT_ENABLE]):
            m.d.sync += enable.eq(self.port["wdata"][0])
        m.d.sync += self.irq.eq(is_done & enable)
        flags = {Status.BUSY: is_busy, Status.DONE: is_done} | causes
        own: dict[int, Value] = {
            Register.STATUS: Cat(flags[flag] for flag in Status),
            Register.INTERRUPT_ENABLE: enable,
            Register.INSTRUCTION_BITS: Const(len(self.program.word)),
            Register.PROGRAM_LENGTH: self.program.length,
            Register.PROGRAM_CAPACITY: Const(self._instructions),
        }
        self._reads({**shown, **own, **self._stored})

    def _writes(self, is_busy: Value) -> dict[int, Value]:
        """Gives, by register, whether it is written in this cycle."""
        m, port, program, data = self.m, self.port, self.program, self.port["wdata"]
        takes = Signal()
        m.d.sync += takes.eq(port["awvalid"] & port["wvalid"] & ~port["bvalid"] & ~takes)
        m.d.comb += [port["awready"].eq(takes), port["wready"].eq(takes)]
        allowed: dict[int, Value] = {Register.CONTROL: Const(1), Register.INTERRUPT_ENABLE: Const(1)}
        allowed |= dict.fromkeys((Register.INSTRUCTION_PART, *self._stored), ~is_busy)
        allowed[Register.INSTRUCTION_ADDRESS] = ~is_busy & (data < self._instructions)
        allowed[Register.PROGRAM_LENGTH] = ~is_busy & (data <= self._instructions)
        is_whole = takes & port["wstrb"].all()
        written = {at: wire(m, is_whole & (port["awaddr"][2:] == at) & may) for at, may in allowed.items()}
        m.d.sync += port["bvalid"].eq(takes | port["bvalid"] & ~port["bready"])
        with m.If(takes):
            m.d.sync += port["bresp"].eq(Mux(any_of(written.values()), axi.OKAY, axi.SLAVE_ERROR))
        plain: dict[int, Signal] = {
            Register.INSTRUCTION_ADDRESS: program.address,
            Register.PROGRAM_LENGTH: program.length,
        }
        for at, register in {**plain, **self._stored}.items():
            with m.If(written[at]):
                m.d.sync += register.eq(data)
        with m.If(written[Register.INSTRUCTION_PART]):
            m.d.sync += program.word.eq(Cat(data, program.word))
        m.d.sync += program.writes.eq(written[Register.INSTRUCTION_ADDRESS])
        return dict(written)

    def _reads(self, values: Mapping[int, Value]) -> None:
        m, port = self.m, self.port
        m.d.comb += [port["arready"].eq(~port["rvalid"]), port["rresp"].eq(axi.OKAY)]
        m.d.sync += port["rvalid"].eq(Mux(port["rvalid"], ~port["rready"], port["arvalid"]))
        with m.If(port.fires("ar")):
            m.d.sync += port["rdata"].eq(
                one_hot_mux((port["araddr"][2:] == at, each) for at, each in values.items())
            )
