"""Turns launches into one OpenCL program, and into the rows of the host's table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgesmith.codegen.kernel import INCLUDE
from edgesmith.codegen.templates import render, render_body
from edgesmith.ir.tensor import INT32
from edgesmith.memory.plan import LaunchPlan
from edgesmith.targets.opencl.arena import Place
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.relay import resident_groups
from edgesmith.targets.opencl.dialect import PRELUDE
from edgesmith.targets.opencl.hardware import REGISTER_FILE
from edgesmith.targets.opencl.kernel import STATUS, Constant, Kernel, Launch
from edgesmith.targets.opencl.views import ValueView, View, cl_type
from edgesmith.targets.reporting import operator_names

FOLDER = Path(__file__).parent
# A device need take only 1,024 bytes of arguments. A kernel with more arrays has their offsets in its text.
MAX_OFFSET_ARGUMENTS = 64
# The registers that the host offers a kernel with room; prelude.cl says why.
_ROOMY_REGISTERS = 128
_COMMENT_LINES = re.compile(r"^ */\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    buffer: str
    restrict: bool
    fixed_offset: int | None


@dataclass(frozen=True)
class Function:
    """Layers that differ only in their weights and addresses share one."""

    parameters: tuple[Parameter, ...]
    sizes: tuple[str, ...]
    body: str
    items: int
    work_items: int  # 1 where a single work-item runs all the items in turn
    has_barrier: bool
    has_room: bool
    local_bytes: int
    pipe: str  # the declaration of its pipe, if it has one


@dataclass(frozen=True)
class Relay:
    """Two functions in one launch, as dependent/relay.py describes."""

    first: Function
    second: Function
    first_groups: int
    groups: int  # both are 0 where each run chooses its groups
    has_room: bool


@dataclass(frozen=True)
class LaunchRow:
    launch: Launch
    name: str
    function: Function
    offsets: list[int]
    after: list[int]
    relay: str  # the name of the kernel that runs this launch and the next, if there is one
    relay_groups: int  # the most that either of the two may then have


class OpenClProgram:
    def __init__(
        self, launches: Sequence[Launch], plan: LaunchPlan, weights: Mapping[Constant, int], context: Context
    ) -> None:
        self._plan, self._weights, self._context = plan, weights, context
        self.names: dict[Function, str] = {}
        self._about: dict[Function, list[str]] = {}  # its operators, and then the layers that use it
        made = {kernel: self._function(kernel) for kernel in dict.fromkeys(x.kernel for x in launches)}
        self.relays: dict[Relay, str] = {}
        self.calls = []
        for at, (launch, step) in enumerate(zip(launches, plan.steps, strict=True)):
            (function, offsets), name, most = made[launch.kernel], "", 0
            if launch.relays:
                first, second = launch.kernel, launches[at + 1].kernel
                is_ranged = first.is_ranged or second.is_ranged
                groups = (0, 0) if is_ranged else (first.groups, first.groups + second.groups)
                relay = Relay(function, made[second][0], *groups, self._has_room(first, second))
                name = self.relays.setdefault(relay, f"es_r{len(self.relays):04}")
                most = resident_groups((first, second), context.hardware)
            row = LaunchRow(launch, self.names[function], function, offsets, step.after, name, most)
            self.calls.append(row)

    def source(self, title: str, headers: str = "") -> str:
        """It stands alone, since OpenCL compilers find included files by the working directory.

        It is shipped and counts as flash, so it is indented by tabs, and the headers' comments are left out.
        """
        prelude = PRELUDE.read_text()
        for path in (INCLUDE / "es_scalar.h", FOLDER / "rounded.cl"):
            prelude = prelude.replace(f'#include "{path.name}"\n', path.read_text())
        text = render(
            FOLDER / "program.cl.j2",
            title=title,
            prelude=_COMMENT_LINES.sub("", prelude + headers),
            names=self.names,
            relays=self.relays,
            about=self._about,
        )
        return text.replace("    ", "\t")

    def _has_room(self, *kernels: Kernel) -> bool:
        """Whether work-groups that are large enough for all of these can take more registers, and still fit at once."""
        hardware, items = self._context.hardware, max(x.items for x in kernels)
        resident = REGISTER_FILE // (items * _ROOMY_REGISTERS) * hardware.compute_units
        return hardware.mma and all(
            x.registers <= 112 and x.fewest_groups(self._context) <= 1.25 * resident for x in kernels
        )

    def _function(self, kernel: Kernel) -> tuple[Function, list[int]]:
        buffers = self._context.buffers
        places = {name: Place.of(x, self._plan) for name, x in (kernel.outputs | kernel.inputs).items()}
        places |= {name: Place(self._weights[x], x.dtype) for name, x in kernel.constants.items()}
        if kernel.can_fail:
            places[STATUS] = Place(self._plan.status.start, INT32)
        written = buffers.of(kernel.outputs.values())
        fixed = len(places) > MAX_OFFSET_ARGUMENTS
        parameters = []
        for name, place in places.items():
            is_constant = name in kernel.constants
            is_read = is_constant or name in kernel.inputs
            parameter = Parameter(
                name,
                type=f"global {'const ' * is_read}{cl_type(place.dtype)} *",
                buffer="weights" if is_constant else "arena",
                restrict=is_constant or (is_read and buffers.locate(kernel.inputs[name])[0] not in written),
                fixed_offset=place.offset if fixed else None,
            )
            parameters.append(parameter)
        views = {name: View(name, place.dtype, place.alignment) for name, place in places.items()}
        views |= {name: ValueView(name, INT32, 1) for name in kernel.sizes}
        # A CPU runtime runs work-items sequentially anyway, and compiles a plain loop sooner and better.
        sequential = self._context.hardware.kind == "cpu" and not kernel.has_barrier
        function = Function(
            tuple(parameters),
            tuple(kernel.sizes),
            render_body(FOLDER / "body.cl.j2", body=kernel.body(views)),
            kernel.items,
            1 if sequential else kernel.items,
            kernel.has_barrier,
            self._has_room(kernel),
            kernel.local_bytes,
            f"ES_PIPE_{'OUT' if kernel.pipe.writes else 'IN'}(uint4, es_pipe)" if kernel.pipe else "",
        )
        # No name may start with another: Oclgrind finds a kernel's local memory by that prefix.
        self.names.setdefault(function, f"es_k{len(self.names):04}")
        about = self._about.setdefault(function, [f"{kernel.family}: {operator_names(kernel.layers)}"])
        about += [layer.head.name for layer in kernel.layers if layer.head.name not in about]
        return function, [] if fixed else [place.offset for place in places.values()]
