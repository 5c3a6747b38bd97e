"""The `Bundle` of the Python API."""

import contextlib
from collections.abc import Mapping, Sequence
from copy import copy as copy_of
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from edgesmith import generation
from edgesmith.bundle import ports, saving, signals, storage
from edgesmith.bundle.deployment import Deployment
from edgesmith.bundle.ranged import RangedRuns
from edgesmith.devices import DeviceChoice, using
from edgesmith.errors import OptionError
from edgesmith.ir import Array
from edgesmith.ir.seeded import seeded_array
from edgesmith.report.generation import GenerationReport
from edgesmith.report.limits import concluded
from edgesmith.report.models import Report, RunReport
from edgesmith.runtime.protocol import Job
from edgesmith.runtime.session.base import Session
from edgesmith.runtime.session.ranged import RangedSession
from edgesmith.targets import get_target
from edgesmith.targets.base import Build, Execution

MAX_REPEAT = 1_000_000


@dataclass(frozen=True)
class RunResult:
    outputs: dict[str, Array]
    report: RunReport


class Bundle:
    """Generated code with its weights and report.

    Arrays have the source model's names, layout and type. One extra leading axis means many independent
    samples. A model with state keeps it from one single-sample call to the next, until `reset`. A streamed
    one also takes a longer signal, as consecutive calls.

    An output whose size depends on the data has its true size. Among many samples it is padded with zeros to its
    bound, and a further array, "NAME.shape", has each sample's true shape.

    Along a ranged dimension, arrays have their true sizes. Many samples of different sizes are padded to any one
    size, with their shapes in "NAME.shape"; ranged outputs then come in the same form.
    """

    def __init__(self, build: Build, model_places: Sequence[Path] = ()) -> None:
        self._build = build
        self.model_places = model_places  # where the model that it was compiled from may lie
        self._splitter = ports.Splitter(build.report.inputs)
        self._shape_ports = ports.shape_ports(build.report.outputs)
        self._state: bytes | None = None
        self._session: Session | None = None
        self._ranged = RangedRuns(build.report) if build.report.ranges else None
        self._ranged_session: RangedSession | None = None
        self._simulator: str | None = None
        self.deployment: Deployment | None = None  # if it runs on a device

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From a bundle's folder or its zip file."""
        place = Path(path)
        build = storage.read_zip(place) if place.is_file() else storage.read_folder(place)
        return cls(build, [place.absolute().parent / Path(build.report.model).name])

    @classmethod
    def from_zip(cls, path: str | PathLike[str]) -> Self:
        return cls(storage.read_zip(Path(path)))

    @property
    def build(self) -> Build:
        """Its files and report."""
        return self._build

    @property
    def report(self) -> Report:
        return self._build.report

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> None:
        """Replaces an earlier bundle there, unless it was edited. `force` writes over any file in the way."""
        saving.write_folder(self._build, Path(folder), force)

    def to_zip(self) -> bytes:
        """The bytes of a zip file that `load` takes."""
        return storage.write_zip(self._build)

    def seeded_inputs(self, seed: int = 0) -> dict[str, Array]:
        """Random arrays for the inputs, by name. Ranged ones are as long as can be."""
        generator, tensors = (
            np.random.default_rng(seed),
            [ports.as_tensor(x.source) for x in self.report.inputs],
        )
        if self._ranged:
            tensors = [
                replace(x, shape=shape)
                for x, shape in zip(tensors, self._ranged.seeded_shapes(), strict=True)
            ]
        return {x.name: seeded_array(x, generator) for x in tensors}

    def reset(self) -> None:
        """Returns the model's state to its start."""
        self._state = None
        if self._ranged:
            self._ranged.reset()

    def run(self, inputs: Mapping[str, ArrayLike], *, consecutive: bool = False) -> dict[str, Array]:
        """The outputs, by name. With `consecutive`, each of many samples gets the state that the last one left."""
        if (session := self._session) and type(inputs) is dict:
            outputs = shortcut(inputs) if (shortcut := session.shortcut) else None
            if outputs is None and (done := session.run_exact(inputs, self._state)):
                outputs, self._state = done
            if outputs is not None:
                return ports.at_true_sizes(outputs, self._shape_ports) if self._shape_ports else outputs
        return self._execute(inputs, 0, consecutive)[0]

    def measure(
        self, inputs: Mapping[str, ArrayLike], repeat: int | None = None, *, consecutive: bool = False
    ) -> RunResult:
        """Like `run`, and also time the first sample `repeat` times; by default, as often as suits the target."""
        if repeat is not None and not (isinstance(repeat, int | np.integer) and 1 <= repeat <= MAX_REPEAT):
            raise OptionError(f"The repeats must be a whole number from 1 to {MAX_REPEAT:,}, not {repeat}.")
        outputs, report = self._execute(inputs, repeat, consecutive)
        assert report is not None
        return RunResult(outputs, concluded(self.report, report))

    def generate(
        self,
        prompt: str | None = None,
        *,
        messages: Sequence[Mapping[str, str]] | None = None,
        tokens: Sequence[int] | None = None,
        audio: str | PathLike[str] | None = None,
        on_token: generation.OnToken | None = None,
        on: DeviceChoice | None = None,
        **options: Any,
    ) -> GenerationReport:
        """A decoder's answer to one of `prompt`, `messages` (each with a role and its content), `tokens` and `audio`.

        `on_token` gets each token and its text as they come, or at the end if it runs `on` a device.
        The options are the fields of `edgesmith.generation.GenerationOptions`. Each call starts from an empty
        cache, and leaves `run`'s alone.
        """
        if self._simulator:
            raise OptionError("A simulator's copy of a bundle does not generate. Use the original.")
        turns = None if messages is None else generation.parse_messages(messages)
        given = generation.Prompt(prompt, turns, tokens, None if audio is None else Path(audio))
        parsed = generation.GenerationOptions.parse(options)
        choice = self.deployment.choice if self.deployment and on is None else on
        with contextlib.nullcontext() if choice is None else using(choice) as device:
            return generation.generate(self._build, given, parsed, on_token, device)

    def on(self, device: DeviceChoice | None) -> Self:
        """A copy that runs on a board or phone. Its program stays there until `close`, or the end of a `with`.

        None stands for this machine.
        """
        copy = type(self)(self._build, self.model_places)
        copy.deployment = None if device is None else Deployment(self._build, device, self.model_places)
        return copy

    def simulated_by(self, simulator: str) -> Self:
        """A copy that runs in another simulator: "verilator" runs a tta bundle on the processor's Verilog."""
        target, copy = get_target(self.report.target), type(self)(self._build, self.model_places)
        if simulator.lower() not in target.simulators:
            choice = (
                f"Choose from: {', '.join(target.simulators)}."
                if target.simulators
                else "Leave out --simulator."
            )
            raise OptionError(f'{target.name} has no simulator "{simulator}". {choice}')
        copy._simulator = simulator.lower()
        return copy

    def close(self) -> None:
        """Removes its program from the device, if it is on one."""
        if self.deployment:
            self.deployment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        """A copy loads the code for itself."""
        if self.deployment:
            raise TypeError("A bundle on a device cannot be copied. Copy the original, and call `on` again.")
        return vars(self) | {"_session": None, "_ranged_session": None, "_ranged": copy_of(self._ranged)}

    def _run_job(self, job: Job) -> Execution:
        placed = self.deployment
        return placed.run(job) if placed else get_target(self.report.target).run(self._build, job)

    def _execute(
        self, inputs: Mapping[str, ArrayLike], repeat: int | None, consecutive: bool
    ) -> tuple[dict[str, Array], RunReport | None]:
        report, timing = self._build.report, None
        if self._ranged:
            if repeat == 0 and not (self._ranged_session or self.deployment or self._simulator):
                self._ranged_session = get_target(report.target).load_ranged(self._build)
            if repeat == 0 and self._ranged_session:
                return self._ranged.in_process(self._ranged_session, inputs, consecutive), None
            return self._ranged.by_jobs(self._run_job, inputs, repeat, consecutive)
        if calls := signals.as_calls(report.inputs, inputs):
            results, timing = self._execute(calls, repeat, consecutive=True)
            return signals.joined(report.outputs, results), timing
        split = self._splitter.split(inputs, consecutive and report.memory.state_bytes > 0)
        carries = consecutive or split.stacking == "single"
        state = self._state if carries else None
        if repeat == 0 and not (self._session or self.deployment or self._simulator):
            self._session = get_target(report.target).load(self._build)
        if repeat == 0 and self._session:
            outputs, state = self._session.run(split.arrays, split.samples, state, consecutive)
        else:
            held = list(map(ports.to_held, report.inputs, split.arrays))
            job = Job(held, split.samples, repeat, state, consecutive, self._simulator)
            execution = self._run_job(job)
            outputs = list(map(ports.from_held, report.outputs, execution.outputs))
            state, timing = execution.state, execution.report
        if carries:
            self._state = state
        padded = {*self._shape_ports, *self._shape_ports.values()}
        named = zip((port.source.name for port in report.outputs), outputs, strict=True)
        results = {name: split.restore(array, name in padded) for name, array in named}
        return ports.at_true_sizes(
            results, self._shape_ports
        ) if split.stacking == "single" else results, timing
