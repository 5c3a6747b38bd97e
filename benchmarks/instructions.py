"""Counts the instructions that a cpu bundle for another processor executes, from QEMU's log."""

import struct
import subprocess
import tempfile
from collections import Counter

import edgesmith
from edgesmith.bundle.ports import to_held
from edgesmith.targets.cpu.target import CpuTarget


def executed(bundle: edgesmith.Bundle) -> int:
    """For the whole runner program on one seeded sample, so with the copying of its input and output."""
    *launcher, program = CpuTarget().command(bundle._build)
    if not launcher:
        raise SystemExit(f"{bundle.report.hardware['name']} runs natively here, so QEMU cannot count it.")
    inputs = bundle.seeded_inputs()
    sample = b"".join(
        to_held(port, inputs[port.source.name][None]).tobytes() for port in bundle.report.inputs
    )
    lengths, entries, block = Counter(), Counter(), None
    with tempfile.TemporaryFile() as request:
        request.write(struct.pack("<5I", 1, 0, 0, 0, 0) + sample)
        request.seek(0)
        command = [*launcher, "-d", "in_asm,exec,nochain", program]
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
