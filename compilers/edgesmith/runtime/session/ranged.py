"""Runs a bundle with ranges in this process. Only true elements are copied, and a state stays in its arena."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Array
from edgesmith.ir.ragged import corner
from edgesmith.report.models import PortInfo, Report
from edgesmith.runtime.runner import failure
from edgesmith.runtime.session.in_process import Instance, Link, load_library


class RangedSession:
    def __init__(self, report: Report, triple: str, link: Link) -> None:
        source = render(
            Path(__file__).with_name("ranged.c.j2"),
            name=report.name,
            threaded=report.options.get("threads", 1) > 1,
            given=sum(each.is_given for each in report.ranges),
        )
        self.report, self.library = report, load_library(self, triple, link({"library.c": source.encode()}))


class Arena:
    """One instance of the network, for one thread at a time."""

    def __init__(self, session: RangedSession) -> None:
        report, self._session = session.report, session
        size = ctypes.c_size_t.in_dll(session.library, "es_arena_bytes").value
        self._instance = Instance(size)
        self.memory = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(self._instance))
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

    def restore(self, state: bytes | None) -> None:
        """None stands for the initial state."""
        if state is None:
            self._session.library.es_reset(ctypes.c_void_p(self._instance))
        else:
            self.state[:] = np.frombuffer(state, np.uint8)

    def run(self, inputs: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
        """Arrays are as the network holds them, at their true shapes. The outputs are views into the arena."""
        for place, array in zip(self._inputs, inputs, strict=True):
            corner(place, array.shape)[...] = array
        numbers = (ctypes.c_int32 * len(sizes))(*sizes)
        if status := self._session.library.es_run(ctypes.c_void_p(self._instance), numbers):
            raise failure(status)
        return [
            corner(y, [*shape[0][shape[1]].tolist(), *y.shape[len(shape[0]) :]]) if shape else y
            for y, shape in zip(self._outputs, self._shapes, strict=True)
        ]
