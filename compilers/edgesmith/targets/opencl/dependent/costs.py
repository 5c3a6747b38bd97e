"""Estimated cycles of kernels, to decide whether a pair is fused or launched separately."""

from typing import Literal

from edgesmith.targets.opencl.dependent.cells import Cells
from edgesmith.targets.opencl.hardware import OpenClHardware
from edgesmith.targets.opencl.kernels.tiles import WARP, Product, Tiles, cpu_cycles, gpu_cycles

_LAUNCH = {"gpu": 4500, "cpu": 10000}
# Of a GPU's compute unit: the bytes that it moves a cycle, the line that any access costs, the work-items
# that it holds at once, and its waits for global and for local memory.
_BYTES_PER_CYCLE = 48
_LINE = 128
_RESIDENT_ITEMS = 1536
_GLOBAL_WAIT, _LOCAL_WAIT = 700, 200
# Cycles of a CPU for a job's load or store. Finding a place in a tile takes a division or two.
_CPU_ACCESS, _CPU_TILE_ACCESS = 2.0, 6.0


def launch_cycles(hardware: OpenClHardware) -> float:
    return _LAUNCH[hardware.kind]


def product_cycles(product: Product, tiles: Tiles, hardware: OpenClHardware) -> float:
    """Includes the cost of its launch."""
    if hardware.kind == "cpu":
        return launch_cycles(hardware) + cpu_cycles(product, tiles, hardware)
    return gpu_cycles(product, tiles, hardware)


def cell_cycles(
    cells: Cells,
    groups: int,
    jobs: int,
    items: int,
    run_bytes: int,
    hardware: OpenClHardware,
    local: Literal["loads", "stores"] | None = None,
) -> float:
    """A group has `jobs`, which access memory in runs of `run_bytes`. Its `local` accesses go to a tile."""
    each = -(-groups // hardware.compute_units)
    near = {"loads": cells.loads, "stores": cells.stores, None: 0}[local]
    far = cells.loads + cells.stores - near
    if hardware.kind == "cpu":
        return each * jobs * (far * _CPU_ACCESS + near * _CPU_TILE_ACCESS)
    moved = jobs * far * cells.width * 4 * max(_LINE / run_bytes, 1)
    issued = -(-jobs // WARP) * ((far + near) * (2 + cells.width) + 10)
    wait = (_LOCAL_WAIT if local == "loads" else _GLOBAL_WAIT) + 8 * (far + near)
    waves = -(-each * items // _RESIDENT_ITEMS)
    return each * max(moved / _BYTES_PER_CYCLE, issued) + waves * -(-jobs // items) * wait
