"""One program and one configuration for all the partitions of a bundle, once their addresses are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgesmith.targets.tta.assembly import Program
from edgesmith.targets.tta.encoding import Binary, Encoding, encode, fitted_encoding, machine_encoding
from edgesmith.targets.tta.hardware import MOST_MEMORY, TtaHardware
from edgesmith.targets.tta.machine import Machine, MachineError
from edgesmith.targets.tta.plan.partition import Plan
from edgesmith.targets.tta.plan.window_pass import Routine
from edgesmith.targets.tta.program.configuration import Configuration, configure
from edgesmith.targets.tta.program.records import ROUTINES, Homes, records_of
from edgesmith.targets.tta.program.routines import least_turns, write_program
from edgesmith.targets.tta.report import EncodingKind
from edgesmith.targets.tta.scheduler import schedule
from edgesmith.targets.tta.spec import TtaOptions


@dataclass(frozen=True)
class Linked:
    machine: Machine
    routines: list[Routine]
    configuration: Configuration
    program: Program
    encoding_kind: EncodingKind
    encoding: Encoding
    binary: Binary


def regions(steps: int) -> tuple[str, ...]:
    """The regions that the simulator counts separately: the start, and each step of a partition."""
    return ("start", *(f"step{step}" for step in range(steps)))


def _with_room(machine: Machine) -> Machine:
    """Lifts the scheduler's limit on instructions, since the encoded size in bytes is checked instead."""
    spaces = tuple(
        replace(space, max_address=MOST_MEMORY) if space.name == machine.control.address_space else space
        for space in machine.address_spaces
    )
    return replace(machine, address_spaces=spaces)


def _encoded(
    machine: Machine, program: Program, hardware: TtaHardware, options: TtaOptions
) -> tuple[Encoding, Binary]:
    def fitted(rtl: bool) -> Encoding:
        # The Verilog's instruction memory has words of one width.
        return fitted_encoding(machine, program, sparse=False if rtl else None)

    encoding = fitted(options.rtl) if options.encoding == "fitted" else machine_encoding(machine)
    binary = encode(encoding, program)
    if (size := len(binary.data)) <= hardware.instruction_bytes:
        return encoding, binary
    message = (
        f"The instruction memory of {hardware.instruction_bytes:,} bytes is too small for the program's "
        f"{len(binary.words):,} instructions: instruction_bytes = {size} is the least that would do."
    )
    shorter, as_verilog = (len(encode(fitted(rtl), program).data) for rtl in (options.rtl, True))
    if shorter <= hardware.instruction_bytes:
        message += f" With --encoding fitted they take {shorter:,} bytes, on a core for this network alone"
        message += f", or {as_verilog:,} with --rtl." if as_verilog != shorter else "."
    raise MachineError(message, instruction_bytes=size)


def link(
    partitions: Sequence[tuple[Plan, Homes]],
    steps: int,
    machine: Machine,
    hardware: TtaHardware,
    options: TtaOptions,
) -> Linked:
    """`steps` is the most that a partition has."""
    used = {tiling.lanes.work.routine for plan, _ in partitions for _, tiling in plan.passes}
    routines = [routine for routine in ROUTINES if routine in used]
    records = [list(records_of(plan, homes, routines, least_turns(hardware))) for plan, homes in partitions]
    configuration = configure(records, hardware)
    code = write_program(configuration.format, configuration.block_bytes, routines, hardware)
    program = replace(schedule(_with_room(machine), code), regions=regions(steps))
    encoding, binary = _encoded(machine, program, hardware, options)
    return Linked(machine, routines, configuration, program, options.encoding, encoding, binary)
