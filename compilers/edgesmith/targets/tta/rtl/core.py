"""The whole core: the control port, the AXI4 master, the memories, the interconnect and the units."""

from amaranth import ClockDomain, Const, EnableInserter, Module, Signal, Value

from edgesmith.targets.tta.core.banks import banks_of, instruction_capacity
from edgesmith.targets.tta.core.units import MEMORIES
from edgesmith.targets.tta.encoding import Encoding
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import Machine
from edgesmith.targets.tta.rtl import axi
from edgesmith.targets.tta.rtl.control_port import ControlPort
from edgesmith.targets.tta.rtl.fetch import fetch
from edgesmith.targets.tta.rtl.interconnect import Interconnect
from edgesmith.targets.tta.rtl.logic import any_of, wire
from edgesmith.targets.tta.rtl.register_map import Register, Status
from edgesmith.targets.tta.rtl.stalls import is_foreseen
from edgesmith.targets.tta.rtl.storage import BankedMemory
from edgesmith.targets.tta.rtl.transfers import Transfers
from edgesmith.targets.tta.rtl.unit import Unit
from edgesmith.targets.tta.rtl.units.accumulators import mac, pool
from edgesmith.targets.tta.rtl.units.alu import alu
from edgesmith.targets.tta.rtl.units.config import config
from edgesmith.targets.tta.rtl.units.constants import bias, weights
from edgesmith.targets.tta.rtl.units.dma import dma
from edgesmith.targets.tta.rtl.units.image import image
from edgesmith.targets.tta.rtl.units.requant import requant
from edgesmith.targets.tta.rtl.units.store import store
from edgesmith.targets.tta.rtl.units.table import table

# By a load's latency, from 1: the steps before the RAM. The rest come after it.
_STEPS_BEFORE_MEMORY = (0, 1, 1, 2, 3, 3, 4, 5)


def memory_stage(machine: Machine) -> int:
    """The steps from a trigger to any access to a memory, any stall and any operation of the DMA.

    It is the same in all units, so these keep the order and the distances in time that they have in the simulator.
    """
    loading = (unit for unit in machine.function_units if unit.kind and unit.address_space)
    latency = min(result.latency for unit in loading for each in unit.operations for result in each.outputs)
    return _STEPS_BEFORE_MEMORY[min(latency, len(_STEPS_BEFORE_MEMORY)) - 1]


class Core:
    """`m` is the design, and `ports` are its signals to the outside."""

    def __init__(self, hardware: TtaHardware, encoding: Encoding, signature: int) -> None:
        self.hardware, self.encoding = hardware, encoding
        self.control = ControlPort(
            encoding.width, instruction_capacity(hardware, encoding.width), hardware.beat_bytes
        )
        self.master = axi.master_port(hardware.beat_bytes)
        # For a bench or a logic analyser: whether this cycle counts, and the step of the network that it belongs to.
        self.is_executing, self.progress = Signal(name="executing"), Signal(32, name="progress")
        self.m = m = Module()
        clock, reset = Signal(name="clk"), Signal(name="resetn")
        advances = Signal()
        processor = self._processor(advances, signature)
        is_reset = wire(m, ~reset | self.control.resets)
        for module, name, resets in (
            (self.control.m, "sync", ~reset),
            (processor, "sync", is_reset),
            (processor, "step", is_reset),
        ):
            module.domains += (domain := ClockDomain(name, local=True))
            module.d.comb += [domain.clk.eq(clock), domain.rst.eq(resets)]
        m.submodules.processor = EnableInserter({"step": advances})(processor)
        m.submodules.control_port = self.control.m
        outer = (*self.control.port.values(), *self.master.values())
        self.ports = [clock, reset, self.control.irq, self.is_executing, self.progress, *outer]

    def _processor(self, advances: Signal, signature: int) -> Module:
        """All that a start resets."""
        m, machine, control = Module(), self.encoding.machine, self.control
        stage = memory_stage(machine)
        units = {name: Unit(described, self.hardware, stage) for name, described in machine.units.items()}
        capacity = instruction_capacity(self.hardware, self.encoding.width)
        fetched = fetch(units[machine.control.name], machine.control, control.program, capacity)
        interconnect = Interconnect(self.encoding, fetched, units)
        m.submodules.interconnect = interconnect.m
        transfers, is_pending = self._neural_units(m, units, advances)
        for name, unit in units.items():
            alu(unit)
            interconnect.connect(unit)
            m.submodules[name] = unit.m

        stalls = wire(m, any_of(unit.stall for unit in units.values()))
        m.d["sync" if is_foreseen(stage) else "comb"] += advances.eq(control.is_running & ~stalls)
        p = fetched.pipeline
        m.d.comb += self.is_executing.eq(control.is_running & p.at(p.stage + stage, fetched.is_live))
        cycles, stall_cycles, is_unbuilt = Signal(32), Signal(32), Signal()
        with m.If(self.is_executing):
            m.d.sync += [cycles.eq(cycles + 1), stall_cycles.eq(stall_cycles + ~advances)]
        unbuilt = (
            each for unit in units.values() for name, each in unit.triggers.items() if name not in unit.built
        )
        m.d.sync += is_unbuilt.eq(any_of(unbuilt))
        ends = {
            Status.DONE: p.at(p.stage + stage, fetched.has_ended) & ~is_pending,
            Status.BUS_ERROR: transfers.has_bus_error,
            Status.OUTSIDE_REGION: transfers.has_strayed,
            Status.UNBUILT_OPERATION: is_unbuilt,
        }
        shown: dict[int, Value] = {Register.CYCLES: cycles, Register.STALLS: stall_cycles}
        shown |= {Register.SIGNATURE: Const(signature, 32), Register.PROGRESS: self.progress}
        control.build(~transfers.is_busy, ends, shown)
        return m

    def _neural_units(self, m: Module, units: dict[str, Unit], advances: Value) -> tuple[Transfers, Value]:
        memories = {}
        for name, banks in banks_of(self.hardware).items():
            memories[name] = BankedMemory(Module(), banks)
            m.submodules[f"{name}_memory"] = memories[name].m
        for name, build in (("mac", mac), ("pool", pool), ("requant", requant), ("table", table)):
            build(units[name])
        image(units["image"], memories["image"], advances)
        weights(units["weights"], memories["weight"], advances)
        bias(units["bias"], memories["bias"], advances)
        m.d.comb += self.progress.eq(config(units["config"], memories["config"], advances))
        stores, stored = store(units["store"], memories["image"].banks.address_bits, advances)

        transfers = Transfers(self.master, self.control.regions, stores)
        m.submodules.transfers = transfers.m
        size_bits = max(memory.banks.address_bits for memory in memories.values()) + 1
        is_pending, oldest = dma(units["dma"], size_bits, advances, transfers.ends)
        window = Signal(8 * memories["image"].banks.count)
        write, address = transfers.build(is_pending & self.control.is_running, oldest, window)
        for name, memory in memories.items():
            is_routed = transfers.route == MEMORIES.index(name)
            if name == "image":
                m.d.comb += window.eq(memory.shared_port(stores, stored, is_routed, write, address))
            else:
                memory.write_port(write, is_routed)
        return transfers, is_pending
