"""Counts the instructions that a cpu bundle for another processor executes, from QEMU's log."""

import subprocess
import tempfile
from collections import Counter

import edgesmith
from edgesmith.bundle.ports import to_held
from edgesmith.runtime.protocol import Job, encode
from edgesmith.runtime.transports import Qemu
from edgesmith.targets.cpu.target import CpuTarget


def executed(bundle: edgesmith.Bundle) -> int:
    """For the whole runner program on one seeded sample, so with the copying of its input and output."""
    target = CpuTarget()
    hardware = target.hardware(bundle.report.hardware)
    transport = target.transport(hardware)
    if not isinstance(transport, Qemu):
        raise SystemExit(f"{bundle.report.hardware['name']} runs natively here, so QEMU cannot count it.")
    inputs = bundle.seeded_inputs()
    held = [to_held(port, inputs[port.source.name][None]) for port in bundle.report.inputs]
    program = target.build_runner(bundle.build, hardware).program.executable
    lengths, entries, block = Counter(), Counter(), None
    with tempfile.TemporaryFile() as request:
        request.write(encode(Job(held, samples=1)))
        request.seek(0)
        command = [*transport.launcher, "-d", "in_asm,exec,nochain", program]
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as qemu:
            # A block is listed once, after "IN:", and traced each time that it runs.
            for line in qemu.stderr:
                if line.startswith(b"Trace"):
                    entries[line] += 1
                elif line.startswith(b"IN:"):
                    block = None
                elif line.startswith(b"0x"):
                    if block is None:
                        block = int(line.partition(b":")[0], 16)
                        lengths[block] = 0
                    lengths[block] += 1
    if qemu.returncode:
        raise SystemExit(f"The program ended with status {qemu.returncode}.")
    return sum(count * lengths[int(line.split(b"/")[1], 16)] for line, count in entries.items())
