"""Places and routes a netlist on an ECP5."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgesmith.errors import ToolchainError
from edgesmith.report.synthesis import FpgaPart
from edgesmith.targets.tta.rtl.verilog import TOP
from edgesmith.targets.tta.synthesis.tools import MOUNT, NEXTPNR, TimeLimit
from edgesmith.targets.tta.synthesis.yosys import NETLIST

CLOCK = "clk"
# Every size of ECP5 comes in it.
_PACKAGE = "CABGA381"
_REPORT = "timing.json"
# On a large core, this placer needs 15% less wire than the default, and this router is several times as quick. A
# small one keeps the defaults, since on one these found no route for the clock.
_FOR_LARGE_CORES = ("--placer", "static", "--router", "router2")
_LARGE_CELLS = 40_000


@dataclass(frozen=True)
class Routed:
    fmax_mhz: float
    luts: int  # with those that packing adds to feed the carry chains


def register_ports(module: dict[str, Any]) -> None:
    """Leaves a module of Yosys's JSON two pins, since its buses need more than a package has.

    A shift register drives the inputs, and a register takes each output, so the paths through ports are timed.
    It is done after synthesis, which therefore cannot simplify the core for these neighbours.
    """
    ports = module["ports"]
    if CLOCK not in ports:
        raise ToolchainError(f'The module {TOP} has no port "{CLOCK}", so it cannot be timed.')
    clock = ports.pop(CLOCK)
    known = (bit for net in module["netnames"].values() for bit in net["bits"] if isinstance(bit, int))
    unused = itertools.count(max(known) + 1)

    def bits(direction: str) -> list[int]:
        found = (bit for port in ports.values() if port["direction"] == direction for bit in port["bits"])
        return [bit for bit in dict.fromkeys(found) if isinstance(bit, int)]

    serial = next(unused)
    pairs = [*itertools.pairwise([serial, *bits("input")]), *zip(bits("output"), unused, strict=False)]
    for number, (source, result) in enumerate(pairs):
        module["cells"][f"$port_register{number}"] = {
            "type": "TRELLIS_FF",
            "parameters": {"CEMUX": "1 ", "CLKMUX": "CLK", "GSR": "DISABLED", "LSRMUX": "LSR"},
            "port_directions": {"CLK": "input", "DI": "input", "Q": "output"},
            "connections": {"CLK": clock["bits"], "DI": [source], "Q": [result]},
        }
    module["ports"] = {CLOCK: clock, "serial_in": {"direction": "input", "bits": [serial]}}


def place_and_route(
    folder: Path, part: FpgaPart, speed_grade: int, clock_mhz: float, seed: int, limit: TimeLimit
) -> Routed:
    """Takes the netlist that Yosys left in the folder."""
    netlist = json.loads((folder / NETLIST).read_bytes())
    register_ports(netlist["modules"][TOP])
    (folder / NETLIST).write_text(json.dumps(netlist))
    is_large = len(netlist["modules"][TOP]["cells"]) > _LARGE_CELLS
    del netlist
    arguments = [
        f"--{part.name.removeprefix('ecp5-')}", "--package", _PACKAGE, "--speed", str(speed_grade),
        "--json", f"{MOUNT}/{NETLIST}", "--top", TOP, "--lpf-allow-unconstrained",
        "--freq", f"{clock_mhz:g}", "--timing-allow-fail", "--seed", str(seed), *(_FOR_LARGE_CORES if is_large else ()),
        "--report", f"{MOUNT}/{_REPORT}",
    ]  # fmt: skip
    NEXTPNR.run(arguments, folder, limit)
    report = json.loads((folder / _REPORT).read_bytes())
    fmax = min(clock["achieved"] for clock in report["fmax"].values())
    return Routed(round(fmax, 2), report["utilization"]["TRELLIS_COMB"]["used"])
