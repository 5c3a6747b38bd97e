"""Counts what a runner executes under QEMU, by basic block, with the plugin in include/qemu_plugin.c."""

import contextlib
import functools
import io
import itertools
import re
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from edgesmith.errors import ToolchainError
from edgesmith.runtime import toolchain
from edgesmith.runtime.protocol import Answer, Job
from edgesmith.runtime.runner import Runner
from edgesmith.runtime.transports import Exchange, Program, Qemu, Reply, Transport, run_process, unpacked
from edgesmith.targets.cpu.hardware import host_triple
from edgesmith.targets.cpu.isa.thumb.timing import Timings

_PLUGIN = Path(__file__).parent / "include" / "qemu_plugin.c"
_RECORD = struct.Struct("=7Q")


class BasicBlock(NamedTuple):
    address: int
    code: bytes
    instructions: int
    runs: int
    jumps: int  # of the runs, those that ended in a taken branch
    flash_lines: int  # of 16 bytes, that its runs read constants from, if those were counted


@dataclass(frozen=True)
class Profile:
    """The blocks that ran in each interval that the runner marks."""

    idle: Sequence[BasicBlock]  # the marks' own overhead
    whole: Sequence[BasicBlock]
    steps: Sequence[Sequence[BasicBlock]]

    def instructions(self, interval: Sequence[BasicBlock]) -> int:
        total, idle = (sum(b.instructions * b.runs for b in blocks) for blocks in (interval, self.idle))
        return max(total - idle, 0)

    def cycles(self, interval: Sequence[BasicBlock], timings: Timings, flash_wait_states: int) -> int:
        total, idle = (
            sum(timings.cycles(b.code, b.runs, b.jumps) + flash_wait_states * b.flash_lines for b in blocks)
            for blocks in (interval, self.idle)
        )
        return max(round(total - idle), 0)


def can_count(emulator: Qemu) -> bool:
    """A QEMU that is linked statically, or built without plugins, cannot."""
    return bool(re.search(r"^plugin\s", _answer(emulator.launcher[0], "-d", "help"), re.MULTILINE))


def profiled_run(
    runner: Runner, emulator: Qemu, job: Job, counts_flash: bool = False
) -> tuple[Answer, Profile]:
    """Runs the job, and counts its first sample once, since every repeat would count the same."""
    transport = _CountingQemu(emulator, counts_flash)
    answer = runner.run(transport, replace(job, repeat=1))
    if len(transport.intervals) != runner.signature.steps + 2:
        raise ToolchainError(f"{emulator.launcher[0]} ran the model, but did not count its instructions.")
    idle, whole, *steps = transport.intervals
    return answer, Profile(idle, whole, steps)


@dataclass(frozen=True)
class _CountingQemu(Transport):
    emulator: Qemu
    counts_flash: bool  # which takes several times as long
    intervals: list[list[BasicBlock]] = field(default_factory=list)  # of the last exchange

    @contextlib.contextmanager
    def install(self, program: Program) -> Iterator[Exchange]:
        elf = ELFFile(io.BytesIO(program.executable.read_bytes()))
        name, *arguments = self.emulator.launcher
        # QEMU's options double a comma that is not a separator.
        plugin = str(_plugin(name)).replace(",", ",,")
        mark = elf.get_section_by_name(".es_mark")
        assert mark
        option = f"file={plugin},mark={mark['sh_addr']}"
        if self.counts_flash and (constants := elf.get_section_by_name(".rodata")):
            option += f",from={constants['sh_addr']},to={constants['sh_addr'] + constants['sh_size']}"
        command = [name, "-plugin", option, *arguments, str(program.executable)]
        with unpacked(program) as environment:

            def exchange(request: bytes) -> Reply:
                reply = run_process(command, environment, request)
                if not reply.status:
                    self.intervals[:] = _intervals(Path(environment["ES_FILES"], "blocks").read_bytes(), elf)
                return reply

            yield exchange


def _intervals(records: bytes, elf: ELFFile) -> Iterator[list[BasicBlock]]:
    executable = (section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
    sections = sorted(((section["sh_addr"], section.data()) for section in executable), reverse=True)

    def code(start: int, end: int) -> bytes:
        return next(data[start - base : end - base] for base, data in sections if base <= start)

    for _, group in itertools.groupby(_RECORD.iter_unpack(records), key=lambda record: record[0]):
        yield [BasicBlock(start, code(start, end), *counts) for _, start, end, *counts in group]


def _plugin(emulator: str) -> Path:
    found = re.search(r"version (\d+)", _answer(emulator, "--version"))
    # QEMU 9 raised the oldest interface that it takes.
    api = 2 if found and int(found[1]) >= 9 else 1
    flags = ["-target", host_triple(), "-O2", "-g0", "-s", "-shared", "-fPIC", f"-DPLUGIN_API={api}"]
    flags += ["-Wl,-undefined,dynamic_lookup"] * (sys.platform == "darwin")
    return toolchain.build({_PLUGIN.name: _PLUGIN.read_bytes()}, [*flags, _PLUGIN.name], ".so")


@functools.cache
def _answer(*command: str) -> str:
    with contextlib.suppress(OSError):  # the run itself then says why the emulator cannot start
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        ).stdout
    return ""
