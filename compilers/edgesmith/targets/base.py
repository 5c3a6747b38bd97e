"""What a target is: a hardware description, a way to compile a graph, and a way to run the result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeGuard, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edgesmith.devices import Device
from edgesmith.errors import OptionError, ToolchainError, UnavailableError
from edgesmith.ir import Array, Graph, Node
from edgesmith.kernels.rules import SupportTable
from edgesmith.kernels.work import counted_work
from edgesmith.options import CompileOptions, describe
from edgesmith.report.advice import Change
from edgesmith.report.device import System
from edgesmith.report.models import Report, RunReport, TargetStatus, ToolStatus
from edgesmith.report.placement import NodeSupport
from edgesmith.report.roofline import PeakRates
from edgesmith.runtime.launch import Launch
from edgesmith.runtime.protocol import Job
from edgesmith.runtime.session.base import Session
from edgesmith.runtime.session.ranged import RangedSession
from edgesmith.targets.costs import NodeCosts
from edgesmith.targets.parts import PartSize
from edgesmith.targets.processor import Processor

if TYPE_CHECKING:
    from edgesmith.targets.rtl_flow import RtlFlow

SUMMARY_LENGTH = 200


class Hardware(BaseModel):
    """The part that all hardware descriptions share. A hardware file is one of these as JSON or TOML."""

    # Defaults are validated, so that a preset and its saved description hold, and print, the same types.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    name: str = Field(default="custom", max_length=80)
    summary: str = Field(default="", max_length=SUMMARY_LENGTH)


H = TypeVar("H", bound=Hardware)


@dataclass(frozen=True)
class Request:
    name: str  # a C identifier
    model: str  # the user's name for it, which must be escaped before it goes into source code
    options: CompileOptions
    whole_layers: bool = False  # none are fused for the cache, so that each has a time of its own
    on: Device | None = None  # where tuning measures, if not on this machine


@dataclass(frozen=True)
class Build:
    """A bundle's content. `files` has all but report.json."""

    files: Mapping[str, bytes]
    report: Report


@dataclass(frozen=True)
class Execution:
    outputs: list[Array]  # like a job's inputs
    state: bytes
    report: RunReport | None  # if it was timed


JobRunner = Callable[[Job], Execution]


class Target(ABC, Generic[H]):
    name: ClassVar[str]
    summary: ClassVar[str]
    default_hardware: ClassVar[str]
    is_exact: ClassVar[bool] = True  # its integer results are the interpreter's, bit for bit
    device_systems: ClassVar[tuple[System, ...]] = ()  # of the devices that `deploy` takes
    simulators: ClassVar[tuple[str, ...]] = ()  # those that a job may name
    takes_ranges: ClassVar[bool] = False  # it compiles a graph that has `ranges`
    hardware_type: type[H]
    host_name: ClassVar[str | None] = (
        None  # a target that the constructor is given, to run the rest of a model
    )

    @abstractmethod
    def presets(self) -> Mapping[str, H]: ...

    @abstractmethod
    def runner(self) -> tuple[bool, str]:
        """Whether code for the default hardware can run on this machine: with what, or what to install."""

    @abstractmethod
    def compile(self, graph: Graph, request: Request) -> Build:
        """The graph has been through `passes.prepare`. Compiling never needs the device or its emulator."""

    @abstractmethod
    def run(self, build: Build, job: Job) -> Execution:
        """Execute the bundle's own code."""

    def load(self, build: Build) -> Session | None:
        """A quicker way to make untimed runs, if the target has one. Otherwise each is a call of `run`."""
        return None

    def launch(self, build: Build, files: Mapping[str, bytes]) -> Launch:
        """Builds the network into a program with these headers and C files, of which runner.c has `main`."""
        raise OptionError(f"The {self.name} target cannot generate. Compile the model for cpu or opencl.")

    def load_ranged(self, build: Build) -> RangedSession | None:
        """The same for a bundle with ranges."""
        return None

    def launch_on(self, build: Build, files: Mapping[str, bytes], device: Device) -> Launch:
        raise OptionError(f"The {self.name} target generates only on this machine. Leave out --on.")

    def deploy(self, build: Build, device: Device) -> AbstractContextManager[JobRunner]:
        """Builds the bundle's runner for the device, and keeps it there. Raises DeviceError if they do not match."""
        raise NotImplementedError

    def require_match(self, report: Report, device: Device) -> None:
        """Raises the DeviceError of `deploy`, as far as the report and `device.info` tell without building."""
        return

    def hardware_for(self, device: Device) -> str | dict[str, Any]:
        """The hardware option that suits the device best."""
        return self.default_hardware

    def chosen_hardware(self, device: Device, options: CompileOptions) -> str | dict[str, Any]:
        """As `hardware_for`, in a compile: it may run programs on the device, and heed the options."""
        return self.hardware_for(device)

    def require_range_support(self, ranges: Iterable[str]) -> None:
        """For the names of a model's ranged dimensions."""
        for name in () if self.takes_ranges else ranges:
            raise OptionError(
                f'The {self.name} target cannot take a range, which "{name}" has. Pin it with --dim, or compile '
                "for cpu or opencl."
            )

    def require_device_support(self, device: Device | None = None) -> None:
        """For this device, or for any."""
        if not self.device_systems:
            raise OptionError(f"The {self.name} target does not run on a device. Leave out --on.")
        if device and (system := device.info.system) not in self.device_systems:
            raise device.fault(
                f"runs {system}, but the {self.name} target needs {' or '.join(self.device_systems)}."
            )

    def processor(self, report: Report) -> Processor | None:
        """If the bundle is standalone C, which needs no driver and so can be packaged for any build system."""
        return None

    def tune(self, graph: Graph, request: Request, seconds: float) -> CompileOptions:
        """Times its choices here or on `request.on`. Gives the options with which `compile` makes the fastest."""
        raise OptionError(f"{self.name} has nothing to tune. Leave out --tune.")

    def unusable_options(self, options: CompileOptions) -> set[str]:
        """The common options that their hardware would refuse. A comparison gives those to other rows only."""
        devices = {device.lower() for device in options.pins.values()}
        return set() if devices <= {self.name, self.host_name} else {"pins"}

    def survey(self, graph: Graph, options: CompileOptions) -> list[NodeSupport]:
        """What `compile` would do with each of the graph's nodes, found without building anything."""
        return [
            NodeSupport(node=at, device=self.name, status="accelerated") for at in range(len(graph.nodes))
        ]

    def part_size(self, hardware: H) -> PartSize:
        return PartSize()

    def searched_presets(self) -> list[str]:
        """Those that a search for what fits tries, unless it is told which."""
        return list(self.presets())

    def node_costs(self, graph: Graph, options: CompileOptions) -> NodeCosts | None:
        """Estimated without building anything, by the cost model of the report's steps. None if there is none."""
        return None

    def node_times(self, graph: Graph, options: CompileOptions) -> Mapping[Node, float]:
        """In any one unit, so that a target needs no cost model."""
        costs = self.node_costs(graph, options)
        return costs.in_place() if costs else counted_work(graph)

    def estimate_ram(self, graph: Graph, options: CompileOptions) -> int | None:
        """The bytes of its fastest plan, if that is found without building anything."""
        return None

    def changes(self, graph: Graph, options: CompileOptions, report: Report) -> Iterator[Change]:
        """Changes to this build that only the target can price. The advice keeps those that help most."""
        return iter(())

    def support_tables(self) -> list[SupportTable]:
        """Its support rules, for the operator table."""
        return []

    def preset_names(self) -> list[str]:
        return list(self.presets())

    def is_unknown(self, choice: object) -> TypeGuard[str]:
        """Whether it is a name, but not a preset's. A server's project may have a machine of that name."""
        return isinstance(choice, str) and choice.lower() not in ("", *map(str.lower, self.preset_names()))

    def hardware(self, choice: str | Mapping[str, Any] | None) -> H:
        """From a preset's name, or a description, which may start from a preset named by its key `base`."""
        if choice is None or isinstance(choice, str):
            presets, choice = self.presets(), choice or self.default_hardware
            name = {name.lower(): name for name in presets}.get(choice.lower())
            if name is None:
                raise OptionError(
                    f'{self.name} has no hardware "{choice}". Choose from: {", ".join(presets)}.'
                )
            return presets[name]
        values = dict(choice)
        base = (
            self.hardware(str(values.pop("base"))).model_dump(exclude={"name", "summary"})
            if "base" in values
            else {}
        )
        try:
            return self.hardware_type.model_validate(base | values)
        except ValidationError as error:
            raise OptionError(f"Bad hardware description for {self.name}: {describe(error)}.") from None

    def peak_rates(self, report: Report, hardware: H) -> PeakRates | None:
        """The roof of the build's roofline. Without one, it is the best that a run's steps reach."""
        return None

    def diagram(self, hardware: H) -> BaseModel | None:
        """Data for a drawing of the hardware, of the type that the target's spec names."""
        return None

    def rtl_flow(self) -> "RtlFlow | None":
        """For a target whose processor is generated."""
        return None

    def require_rtl_flow(self) -> "RtlFlow":
        if flow := self.rtl_flow():
            return flow
        raise OptionError(f"The {self.name} target has no processor to synthesise. Build for tta.")

    def optional_tools(self) -> list[ToolStatus]:
        return []

    def status(self) -> TargetStatus:
        can_compile = True
        try:
            can_run, detail = self.runner()
        except (ToolchainError, UnavailableError) as error:
            can_compile, can_run, detail = isinstance(error, UnavailableError), False, str(error)
        return TargetStatus(
            name=self.name,
            summary=self.summary,
            can_compile=can_compile,
            can_run=can_run,
            detail=detail,
            default_hardware=self.default_hardware,
            presets={name: preset.summary for name, preset in self.presets().items()},
            tools=self.optional_tools(),
        )
