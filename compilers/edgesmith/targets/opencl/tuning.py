"""Chooses schedules by timing them on the device, and keeps the best for each device.

A round times a few more schedules of every layer: first the cost model's favourites, and then also the
neighbours of the fastest so far. Trials run on zeros, so they need no packed weights.
"""

import itertools
import math
import os
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from edgesmith.codegen.text import identifier
from edgesmith.errors import OptionError, ToolchainError
from edgesmith.ir import Graph, Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.runtime import toolchain
from edgesmith.runtime.protocol import Job
from edgesmith.runtime.tuning import Search, search_until
from edgesmith.schedule.storage import Storages
from edgesmith.targets.opencl import runner
from edgesmith.targets.opencl.arena import MACHINE, lay_out
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.devices import Choice
from edgesmith.targets.opencl.kernel import Constant, Kernel, Launch, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.choose import family_of, layers_of
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.sources import Sources, WeightsFile

RUNS = 7
# How many schedules are timed: of each layer in a round, and of all layers in one program.
PER_ROUND = {"gpu": 8, "cpu": 2}
PER_PROGRAM = {"gpu": 32, "cpu": 8}

_SAVED = TypeAdapter(dict[str, dict[str, int]])


def saved_path(device: str) -> Path:
    return toolchain.cache_folder() / "opencl" / "tuning" / f"{identifier(device)}.json"


def saved_schedules(device: str) -> dict[str, dict[str, int]]:
    """By `Family.key`."""
    try:
        return _SAVED.validate_json(saved_path(device).read_bytes()) if device else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValidationError):
        raise OptionError(
            f"The tuned schedules in {saved_path(device)} cannot be read. Delete that file."
        ) from None


class ScheduleSearch(Search):
    """Among a family's schedules, in microseconds."""

    def __init__(self, family: Family, saved: Schedule | None) -> None:
        self.family, self.candidates = family, family.candidates()
        super().__init__(
            len(self.candidates), self.candidates.index(saved) if saved in self.candidates else 0
        )

    def proposals(self, count: int) -> list[int]:
        untried, best = self.untried(), self.candidates[self.best]
        near = (at for at in untried if sum(self.candidates[at][name] != best[name] for name in best) <= 2)
        # The cost model errs most between methods, so candidates are drawn from each in rotation.
        methods: dict[tuple[int, ...], list[int]] = {}
        for at in untried[:2000]:
            each = self.candidates[at]
            method = (
                each.get("winograd", 0),
                each.get("stage", 0) > 0,
                each.get("parts", 1) > 1,
                each.get("mma", 0) > 0,
            )
            methods.setdefault(method, []).append(at)
        varied = (at for row in itertools.zip_longest(*methods.values()) for at in row if at is not None)
        lead = itertools.islice(near, count * 5 // 8) if self.times else [self.usual]
        return list(dict.fromkeys([*lead, *itertools.islice(varied, count)]))[:count]


def searches_of(context: Context) -> list[ScheduleSearch]:
    """One for each kind of layer that has a choice, from the most work to the least."""
    layers = ((layer, inner) for inner in context.with_inner() for layer in layers_of(inner))
    families = (each for layer, inner in layers if (each := family_of(layer, inner)))
    return searches_among(families, saved_schedules(context.hardware.device))


def searches_among(found: Iterable[Family], saved: Mapping[str, Schedule]) -> list[ScheduleSearch]:
    timed = {each.key: each for each in found if each.can_be_timed}
    families = sorted(timed.values(), key=lambda each: -each.layer.head.macs)
    searches = [ScheduleSearch(family, saved.get(family.key)) for family in families]
    return [search for search in searches if search.count > 1]


def tune(context: Context, device: Choice, deadline: float) -> str:
    """Saves the fastest schedules, and returns a line for the log."""
    searches = searches_of(context)
    search_all(searches, context, device, deadline)
    path = save(searches, context.hardware.device)
    trials = sum(len(search.times) for search in searches)
    done = sum(bool(search.times) for search in searches)
    return f"Timed {trials} schedules for {done} of {len(searches)} kinds of layer. The fastest are saved in {path}."


def search_all(searches: Sequence[ScheduleSearch], context: Context, device: Choice, deadline: float) -> None:
    kind, timing = context.hardware.kind, threading.Lock()
    # Compiling would disturb a device that is this machine's own processor.
    workers = min(os.cpu_count() or 1, 16) if kind == "gpu" else 1

    def time_trials(trials: Sequence[tuple[ScheduleSearch, int]]) -> None:
        _time_trials(trials, context, device, timing)

    search_until(deadline, searches, time_trials, PER_ROUND[kind], PER_PROGRAM[kind], workers)


def save(searches: Sequence[ScheduleSearch], device: str) -> Path:
    return store(
        {each.family.key: dict(each.candidates[each.best]) for each in searches if each.times}, device
    )


def store(found: dict[str, dict[str, int]], device: str) -> Path:
    path = saved_path(device)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as arriving:
            arriving.write(
                _SAVED.dump_json(dict(sorted((saved_schedules(device) | found).items())), indent=1)
            )
        Path(arriving.name).replace(path)
    except OSError as error:
        raise ToolchainError(f"{path} cannot be written: {error.strerror}. Set EDGESMITH_CACHE.") from None
    return path


class _Delay(Kernel):
    """Keeps a GPU busy until the trials are all queued. A kernel that finds it idle seems microseconds longer."""

    family = "delay"
    groups = items = 1
    STEPS_PER_LAUNCH = 6000  # about 12 microseconds

    def __init__(self, launches: int) -> None:
        super().__init__()
        self.steps = launches * self.STEPS_PER_LAUNCH
        self.outputs = {"y": Tensor("delay", (1,), FLOAT)}

    def body(self, views: Views) -> str:
        loop = f"for (int step = 0; step < {self.steps}; step++) x = fma(x, 0.5f, 1.0f);"
        return f"float x = group;\n{loop}\n{views['y'].store('0', 'x')}"

    def accesses(self, group: int) -> list[MemoryAccess]:
        return [MemoryAccess.of("y", True, np.array(0))]


def _time_trials(
    trials: Sequence[tuple[ScheduleSearch, int]], context: Context, device: Choice, timing: threading.Lock
) -> None:
    kernels = [search.family.kernels(search.candidates[at]) for search, at in trials]
    launches = [Launch.whole(kernel) for each in kernels for kernel in each]
    launches.insert(0, Launch.whole(_Delay(len(launches) if context.hardware.kind == "gpu" else 0)))
    try:
        program = runner.trial_runner(_trial_sources(launches, context), device, keeps_binary=False)
        with program.installed(device.transport) as run:
            run(Job([], samples=0))  # compiles the kernels, which other threads may do at the same time
            with timing:
                times = runner.Times.of(run(Job([], samples=1, repeat=RUNS)))
    except ToolchainError:
        # A device may refuse one schedule, for lack of registers. Bisect, so that the others are still timed.
        if len(trials) > 1:
            _time_trials(trials[: len(trials) // 2], context, device, timing)
            _time_trials(trials[len(trials) // 2 :], context, device, timing)
        elif trials[0][1] == trials[0][0].usual:
            raise
        else:
            trials[0][0].record(trials[0][1], math.inf)
        return
    durations = iter(times.durations[1:] / 1e3)
    for (search, at), each in zip(trials, kernels, strict=True):
        search.record(at, float(sum(itertools.islice(durations, len(each)))))


def _trial_sources(launches: Sequence[Launch], context: Context) -> Sources:
    empty = Graph([], [], [])
    bare = replace(context, graph=empty, buffers=Buffers(Storages(empty)))
    constants = [x for launch in launches for x in launch.kernel.constants.values()]
    # The weights wrap around in a buffer as large as the model's own, so that they hit the cache about as often.
    own_bytes = sum(tensor.nbytes for tensor in context.graph.constants())
    size = (
        max([min(own_bytes, 2 * context.hardware.cache_bytes), *(x.nbytes for x in constants)])
        + MACHINE.alignment
    )
    offsets: dict[Constant, int] = {}
    end = 0
    for constant in constants:
        offsets[constant] = end if end + constant.nbytes <= size else 0
        end = offsets[constant] + MACHINE.aligned(constant.nbytes)
    return Sources(
        "trial", "trial", launches, lay_out(launches, bare), WeightsFile(bytes(size), offsets), bare
    )
