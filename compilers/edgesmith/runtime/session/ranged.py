"""Keeps a bundle with ranges loaded. Only true elements are copied, and a state stays in its arena."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Array
from edgesmith.ir.ragged import corner
from edgesmith.report.models import PortInfo, Report
from edgesmith.runtime.runner import failure
from edgesmith.runtime.session.in_process import Instance, Link, load_library


class RangedSession(ABC):
    @abstractmethod
    def new_arena(self) -> "Arena": ...


class Arena(ABC):
    """One instance of the network, for one thread at a time. `state` always has the sizes that are part of it."""

    def __init__(self, report: Report, memory: Array) -> None:
        self.memory = memory
        self.state = self.memory[: report.memory.state_bytes]
        self._inputs, self._outputs = (
            list(map(self._view, side)) for side in (report.inputs, report.outputs)
        )
        places = {port.source.name: at for at, port in enumerate(report.outputs)}
        self._shapes = [
            (self._outputs[places[port.shape_port]], port.permutation or slice(None))
            if port.source.ranges and port.shape_port
            else None
            for port in report.outputs
        ]

    def _view(self, port: PortInfo) -> Array:
        return np.ndarray(port.held.shape, port.held.dtype, self.memory, port.offset)

    @abstractmethod
    def restore(self, state: bytes | None) -> None:
        """None stands for the initial state."""

    @abstractmethod
    def execute(self, sizes: Sequence[int]) -> int:
        """Runs on the inputs in `memory`, and gives the status."""

    def saved(self) -> bytes:
        return self.state.tobytes()

    def is_usable(self) -> bool:
        return True

    def run(self, inputs: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
        """Arrays are as the network holds them, at their true shapes. The outputs are views into the arena."""
        for place, array in zip(self._inputs, inputs, strict=True):
            corner(place, array.shape)[...] = array
        if status := self.execute(sizes):
            raise failure(status)
        return [
            corner(y, [*shape[0][shape[1]].tolist(), *y.shape[len(shape[0]) :]]) if shape else y
            for y, shape in zip(self._outputs, self._shapes, strict=True)
        ]


class LibrarySession(RangedSession):
    """In this process."""

    def __init__(self, report: Report, triple: str, link: Link) -> None:
        source = render(
            Path(__file__).with_name("ranged.c.j2"),
            name=report.name,
            threaded=report.options.get("threads", 1) > 1,
            given=sum(each.is_given for each in report.ranges),
        )
        self.report, self.library = report, load_library(self, triple, link({"library.c": source.encode()}))

    def new_arena(self) -> Arena:
        return _LibraryArena(self)


class _LibraryArena(Arena):
    def __init__(self, session: LibrarySession) -> None:
        size = ctypes.c_size_t.in_dll(session.library, "es_arena_bytes").value
        self._session, self._instance = session, Instance(size)
        memory = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(self._instance))
        super().__init__(session.report, memory)

    def restore(self, state: bytes | None) -> None:
        if state is None:
            self._session.library.es_reset(ctypes.c_void_p(self._instance))
        else:
            self.state[:] = np.frombuffer(state, np.uint8)

    def execute(self, sizes: Sequence[int]) -> int:
        numbers = (ctypes.c_int32 * len(sizes))(*sizes)
        return int(self._session.library.es_run(ctypes.c_void_p(self._instance), numbers))
