"""The TTA's files in a bundle."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.codegen.text import byte_string, comment
from edgesmith.ir.seeded import seeded_array
from edgesmith.targets.hybrid.accelerator import DeviceFiles, Part
from edgesmith.targets.tta import simulator
from edgesmith.targets.tta.assembly import write_assembly
from edgesmith.targets.tta.core.behaviour import unit_sources
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.images import memory_files
from edgesmith.targets.tta.machine import write_adf
from edgesmith.targets.tta.plan.partition import Plan
from edgesmith.targets.tta.program.configuration import KIND_BITS
from edgesmith.targets.tta.program.linking import Linked
from edgesmith.targets.tta.program.records import KINDS
from edgesmith.targets.tta.signature import signature

TEMPLATES = Path(__file__).parent / "templates"
MACHINE_FILE = "machine.adf"
# A run that takes this many times the estimate is stopped.
_PATIENCE = 1000
UNUSED = "No node runs on the TTA, so its cycles are 0. It takes quantised models: see --quantize."

Partitions = Sequence[tuple[Part, Plan]]


def simulator_sources() -> dict[str, bytes]:
    return simulator.sources() | unit_sources()


def _input_pages(part: Part, plan: Plan) -> bytes:
    generator = np.random.default_rng(0)
    inputs = {tensor: seeded_array(tensor, generator).tobytes() for tensor in part.inputs}
    loads = (load for task in plan.tasks for load in task.loads)
    pages = dict.fromkeys(
        (load.tensor, load.offset, load.runs) for load in loads if load.tensor and load.tensor in inputs
    )
    return b"".join(
        np.ndarray(
            (rows, runs, length), np.uint8, inputs[tensor], offset, (row_pitch, run_pitch, 1)
        ).tobytes()
        for tensor, offset, (length, runs, run_pitch, rows, row_pitch) in pages
    )


def _memories(partitions: Partitions, linked: Linked, hardware: TtaHardware) -> dict[str, bytes]:
    return (
        memory_files("program", linked.binary.data, 1)
        | memory_files("configuration", linked.configuration.data, 4)
        | memory_files("weights", b"".join(plan.weights for _, plan in partitions), hardware.lanes)
        | memory_files("biases", b"".join(plan.biases for _, plan in partitions), 4 * hardware.requant_lanes)
        | memory_files("images", _input_pages(*partitions[0]) if partitions else b"", hardware.lanes)
    )


def _record_lines(partitions: Partitions, linked: Linked) -> Iterator[str]:
    configuration = linked.configuration
    for (part, _), start, stream in zip(partitions, configuration.starts, configuration.streams, strict=True):
        yield f"partition {part.number}, from byte {start}"
        for record in stream:
            if record.step is not None:
                yield f"/* {comment(part.nodes[record.step].name)} */"
            values = (f"{name}={value}" for name, value in record.values.items() if value is not None)
            yield " ".join([f"  {record.kind}", *values])


def _encodings(linked: Linked) -> str:
    configuration = linked.configuration
    kinds = {
        kind: {"code": KINDS.index(kind), "fields": list(map(asdict, fields))}
        for kind, fields in configuration.format.items()
    }
    records = {
        "block_bytes": configuration.block_bytes,
        "kind_bits": KIND_BITS,
        "kinds": kinds,
        "routines": linked.routines,
        "first_bytes": configuration.starts,
    }
    instructions = {"count": len(linked.program.instructions)} | linked.encoding.describe()
    return json.dumps({"instructions": instructions, "records": records}, indent=1) + "\n"


def embedded_images(name: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The images of the program and the records, as the driver includes them."""
    images = {stem: byte_string(files.get(f"{stem}.bin", b"")) for stem in ("program", "configuration")}
    return {f"{name}_tta_images.h": render(TEMPLATES / "images.h.j2", **images).encode()}


def most_cycles(partitions: Partitions) -> int:
    return _PATIENCE * round(
        1000 + sum(tiling.cycles() for _, plan in partitions for _, tiling in plan.passes)
    )


def device_files(name: str, partitions: Partitions, linked: Linked, hardware: TtaHardware) -> DeviceFiles:
    machine, program, configuration = linked.machine, linked.program, linked.configuration
    values = {
        "name": name,
        "NAME": name.upper(),
        "machine": byte_string(simulator.describe(machine, linked.encoding, program)),
        "records_bytes": len(configuration.padded),
        "partitions": [
            (start, dict.fromkeys(node.name for node in part.nodes))
            for start, (part, _) in zip(configuration.starts, partitions, strict=True)
        ],
        "mailbox": list(machine.spaces).index("mailbox"),
        "most_cycles": most_cycles(partitions),
        "signature": signature(hardware, linked.encoding),
        "program_tag": zlib.crc32(linked.binary.data) or 1,
    }
    texts = {
        f"{name}_tta.h": render(TEMPLATES / "core.h.j2", **values),
        f"{name}_tta.c": render(TEMPLATES / "driver.c.j2", **values),
        f"{name}_tta_simulated.c": render(TEMPLATES / "simulated.c.j2", **values),
        MACHINE_FILE: write_adf(machine),
        "program.tceasm": write_assembly(machine, program),
        "program.lst": write_assembly(machine, program, addresses=True, words=linked.binary.words),
        "encoding.json": _encodings(linked),
        "configuration.txt": "".join(f"{line}\n" for line in _record_lines(partitions, linked)),
    }
    sources, memories = simulator_sources(), _memories(partitions, linked, hardware)
    return DeviceFiles(
        {path: text.encode() for path, text in texts.items()}
        | sources
        | memories
        | embedded_images(name, memories),
        sources=[f"{name}_tta.c"],
        test_sources=[f"{name}_tta_simulated.c", *(path for path in sources if path.endswith(".c"))],
        readme=render(TEMPLATES / "README.md.j2", **values),
        notes=program.notes if partitions else [UNUSED],
    )
