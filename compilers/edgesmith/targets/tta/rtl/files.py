"""The folder of Verilog: in a bundle, or alone for a machine."""

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Builder, Graph, Port, Quant, Requant, Rounding, Window, ops
from edgesmith.report.models import Report
from edgesmith.targets.base import Build, Request
from edgesmith.targets.hybrid.accelerator import Layout, P
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.encoding import machine_encoding
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.program.linking import Linked
from edgesmith.targets.tta.report import TtaReport
from edgesmith.targets.tta.rtl.bench import bench_files
from edgesmith.targets.tta.rtl.driver import SYSTEM, TEMPLATES, driver_files, network_on_core, sources
from edgesmith.targets.tta.rtl.verilog import TOP, verilog
from edgesmith.targets.tta.spec import TtaOptions

FOLDER = "rtl"
CORE = f"{TOP}.v"
BUNDLED_CORE = f"{FOLDER}/{CORE}"
DESCRIPTION = "hardware.json"


def has_fitted_encoding(report: Report) -> bool:
    return any(section.encoding.kind == "fitted" for section in report.sections(TtaReport))


def machine_verilog(hardware: TtaHardware) -> bytes:
    """The core that runs every program of this machine."""
    return verilog(hardware, machine_encoding(machine_of(hardware)))


def _readme(
    hardware: TtaHardware, name: str, is_fitted: bool = False, tests_network: bool = True
) -> dict[str, bytes]:
    serves = (
        "Its decoder fits this network only."
        if is_fitted
        else "It runs any network compiled for its machine."
    )
    tested = "the network's first partition" if tests_network else "a small convolution and a pool"
    text = render(TEMPLATES / "README.md.j2", hardware=hardware, name=name, serves=serves, tested=tested)
    return {"README.md": text.encode()}


def bundle_files(
    name: str, layout: Layout[P], linked: Linked, hardware: TtaHardware, most_cycles: int
) -> dict[str, bytes]:
    files = {
        CORE: verilog(hardware, linked.encoding),
        DESCRIPTION: f"{hardware.model_dump_json(indent=1)}\n".encode(),
        **driver_files(hardware),
        **network_on_core(name),
        **sources(*SYSTEM, "tta_platform.c", "Makefile"),
        **bench_files(layout, linked, hardware, most_cycles),
        **_readme(hardware, name, linked.encoding_kind == "fitted"),
    }
    return {f"{FOLDER}/{path}": content for path, content in files.items()}


def _bench_network() -> Graph:
    """Uses every memory, the padding, and most units."""
    b, generator, quant = Builder(), np.random.default_rng(0), Quant.of(0.05, -3)
    x = b.input("x", (1, 4, 4, 3), np.int8, quant)
    weights = b.constant(generator.integers(-127, 128, (6, 3, 3, 3)), np.int8, quant=Quant.of(0.002, 0))
    bias = b.constant(generator.integers(-2000, 2000, 6), np.int32)
    requant = Requant.of([0.002], Rounding.TWICE, -3, -128, 127)
    y = b.add(ops.Conv(Window.of([3, 3]).padded_same((4, 4)), 1, requant), x, weights, bias, quant=quant)
    return b.finish([Port.of("y", b.add(ops.MaxPool(Window.of([2, 2], [2, 2])), y, quant=quant))])


def files_in_folder(build: Build) -> dict[str, bytes]:
    prefix = f"{FOLDER}/"
    return {path.removeprefix(prefix): each for path, each in build.files.items() if path.startswith(prefix)}


def core_files(hardware: TtaHardware, name: str = "") -> dict[str, bytes]:
    """The core, and what joins a bundle of this name to it. Its test bench runs a small network of our own."""
    from edgesmith.targets import get_target

    options = TtaOptions(hardware=hardware.model_dump(), rtl=True, partitioner="greedy")
    build = get_target("tta").compile(_bench_network(), Request("bench", "bench", options))
    own = files_in_folder(build)
    files = {path: each for path, each in own.items() if path not in network_on_core("bench")}
    return files | (network_on_core(name) if name else {}) | _readme(hardware, name, tests_network=False)
