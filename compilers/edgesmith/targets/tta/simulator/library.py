"""Builds the C simulator as a shared library, and drives it from Python."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from edgesmith.errors import EdgesmithError
from edgesmith.runtime import toolchain
from edgesmith.targets.tta.assembly import Program
from edgesmith.targets.tta.encoding import Encoding, encode, machine_encoding
from edgesmith.targets.tta.machine import Machine, Register, UnitPort
from edgesmith.targets.tta.simulator.counters import Counters, read_counters
from edgesmith.targets.tta.simulator.description import cell_widths, describe

DONE, FAULT, PAUSED = range(3)
# The cycles in one call of the simulator. Python handles Ctrl-C between calls.
SLICE = 2**22

_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "tta_open": (c_void_p, [c_char_p, c_size_t, c_char_p, c_size_t, c_void_p]),
    "tta_close": (None, [c_void_p]),
    "tta_error": (c_char_p, [c_void_p]),
    "tta_memory": (c_void_p, [c_void_p, c_int, c_uint64, c_uint64]),
    "tta_run": (c_int, [c_void_p, c_uint64]),
    "tta_cycles": (c_uint64, [c_void_p]),
    "tta_counters": (c_void_p, [c_void_p, POINTER(c_size_t)]),
    "tta_printed": (c_void_p, [c_void_p, POINTER(c_size_t)]),
    "tta_trace": (c_int, [c_void_p, c_char_p]),
    "tta_cell": (c_void_p, [c_void_p, c_uint32]),
}


class SimulationError(EdgesmithError):
    """The simulated machine faulted, or its program did not end."""


def sources() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("c").iterdir())}


def _library(plugins: Mapping[str, bytes]) -> ctypes.CDLL:
    files = {**plugins, **sources()}
    units = [name for name in sorted(files) if name.endswith(".c")]
    library = ctypes.CDLL(
        str(toolchain.build(files, ["-std=c11", "-O2", "-g0", "-s", "-shared", "-fPIC", *units], ".so"))
    )
    for name, (result, arguments) in _SIGNATURES.items():
        getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
    return library


class Simulator:
    """One run of a program's binary. `plugins` are C files, one of which defines `tta_kinds`."""

    def __init__(
        self,
        machine: Machine,
        program: Program,
        encoding: Encoding | None = None,
        plugins: Mapping[str, bytes] | None = None,
        trace: Path | None = None,
    ) -> None:
        self.machine, self.program = machine, program
        encoding = encoding or machine_encoding(machine)
        description, binary = describe(machine, encoding, program), encode(encoding, program).data
        self._c = _library(plugins or {})
        if plugins and not hasattr(self._c, "tta_kinds"):
            raise SimulationError("No plug-in defines `const tta_kind *const tta_kinds[]`.")
        kinds = ctypes.addressof(c_void_p.in_dll(self._c, "tta_kinds")) if plugins else None
        self._sim = self._c.tta_open(description, len(description), binary, len(binary), kinds)
        if not self._sim:
            raise MemoryError
        weakref.finalize(self, self._c.tta_close, self._sim)
        self._cells = {
            cell: (at, -(-bits // 8)) for at, (cell, bits) in enumerate(cell_widths(machine).items())
        }
        self._check()
        if trace and not self._c.tta_trace(self._sim, os.fsencode(trace)):
            raise SimulationError(f"The trace cannot be written to {trace}.")
        for data in program.data:
            values = np.array(data.values, object) % 2**64
            self.write(data.space, data.address, values.astype(f"<u{self.unit_bytes(data.space)}").tobytes())

    def _check(self) -> None:
        if message := self._c.tta_error(self._sim):
            raise SimulationError(f"The simulation stopped: {message.decode(errors='replace')}.")

    def step(self, cycles: int = 1) -> bool:
        """Runs for some cycles, and returns whether the program has ended."""
        status: int = self._c.tta_run(self._sim, cycles)
        self._check()
        return status == DONE

    def run(self, max_cycles: int = 10**8) -> Counters:
        while not self.step(min(SLICE, max(max_cycles - self.cycles, 0))):
            if self.cycles >= max_cycles:
                raise SimulationError(
                    f"The program has not ended after {max_cycles:,} cycles.", cycles=self.cycles
                )
        return self.counters()

    @property
    def cycles(self) -> int:
        return int(self._c.tta_cycles(self._sim))

    def counters(self) -> Counters:
        count = c_size_t()
        address = self._c.tta_counters(self._sim, count)
        return read_counters(self.machine, self.program.regions, ctypes.string_at(address, count.value * 8))

    @property
    def printed(self) -> bytes:
        size = c_size_t()
        address = self._c.tta_printed(self._sim, size)
        return ctypes.string_at(address, size.value) if address else b""

    def unit_bytes(self, space: str) -> int:
        """The bytes that stand for one addressable unit in `read` and `write`."""
        return next((size for size in (1, 2, 4) if self.machine.spaces[space].width <= 8 * size), 8)

    def _memory(self, space: str, address: int, count: int) -> int:
        found: int | None = self._c.tta_memory(
            self._sim, list(self.machine.spaces).index(space), address, count
        )
        if not found:
            raise SimulationError(
                f"{count} units at address {address} are outside {space}, or it is too large to simulate."
            )
        return found

    def write(self, space: str, address: int, content: bytes) -> None:
        ctypes.memmove(
            self._memory(space, address, -(-len(content) // self.unit_bytes(space))), content, len(content)
        )

    def read(self, space: str, address: int, count: int) -> bytes:
        return ctypes.string_at(self._memory(space, address, count), count * self.unit_bytes(space))

    def __getitem__(self, cell: Register | UnitPort) -> int:
        at, size = self._cells[cell]
        return int.from_bytes(ctypes.string_at(self._c.tta_cell(self._sim, at), size), "little")

    def __setitem__(self, cell: Register | UnitPort, value: int) -> None:
        at, size = self._cells[cell]
        ctypes.memmove(self._c.tta_cell(self._sim, at), value.to_bytes(size, "little"), size)
