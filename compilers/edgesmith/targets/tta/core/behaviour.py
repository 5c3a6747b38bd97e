"""The C sources that give the neural units their behaviour in the simulator."""

from importlib.resources import files

from edgesmith.targets.tta.core.units import (
    HELD_LINES,
    REGISTERS,
    RESUMES,
    ROW_VECTORS,
    SUSPENDS,
    WINDOW_VECTORS,
)


def _registers_header() -> str:
    lines = [
        "/* The units' register numbers and fixed sizes. */",
        f"#define TTA_HELD_LINES {HELD_LINES}",
        f"#define TTA_ROW_VECTORS {ROW_VECTORS}",
        f"#define TTA_WINDOW_VECTORS {WINDOW_VECTORS}",
        f"#define TTA_RESUMES {RESUMES}",
        f"#define TTA_SUSPENDS {SUSPENDS}",
    ]
    for unit, names in REGISTERS.items():
        members = "".join(f"    {unit}_{name},\n".upper() for name in (*names, "registers"))
        lines.append(f"enum {{\n{members}}};")
    return "\n".join(lines) + "\n"


def unit_sources() -> dict[str, bytes]:
    folder = files("edgesmith.targets.tta.core") / "c"
    written = {
        entry.name: entry.read_bytes() for entry in sorted(folder.iterdir(), key=lambda entry: entry.name)
    }
    return written | {"tta_registers.h": _registers_header().encode()}
