"""Chooses schedules by timing them on the device, and keeps the best for each device.

A round times a few more schedules of every layer: first the cost model's favourites, and then also the
neighbours of the fastest so far. Trials run on zeros, so they need no packed weights.
"""

import contextlib
import itertools
import math
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from edgesmith.codegen.text import identifier
from edgesmith.errors import OptionError, ToolchainError
from edgesmith.ir import Graph, Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.storage import Storages
from edgesmith.targets.c import toolchain
from edgesmith.targets.opencl import runner
from edgesmith.targets.opencl.arena import MACHINE, lay_out
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.kernel import Constant, Kernel, Launch, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.choose import family_of, layers_of
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.sources import Sources, WeightsFile

RUNS = 7
# Of each layer in a round, and of all layers in one program.
PER_ROUND = {"gpu": 8, "cpu": 2}
PER_PROGRAM = {"gpu": 32, "cpu": 8}
# A schedule must take at most this share of the first one's time, so that noise changes nothing.
CLEAR_GAIN = 0.98

_SAVED = TypeAdapter(dict[str, dict[str, int]])


def saved_path(device: str) -> Path:
    return toolchain.cache_folder() / "opencl" / "tuning" / f"{identifier(device)}.json"


def saved_schedules(device: str) -> dict[str, dict[str, int]]:
    """By the keys of layers."""
    try:
        return _SAVED.validate_json(saved_path(device).read_bytes()) if device else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValidationError):
        raise OptionError(
            f"The tuned schedules in {saved_path(device)} cannot be read. Delete that file."
        ) from None


@dataclass
class Search:
    """Schedules are known by their places among the family's candidates."""

    family: Family
    candidates: Sequence[Schedule]
    first: int  # the schedule that the layer has without this search
    microseconds: dict[int, float] = field(default_factory=dict)

    @property
    def best(self) -> int:
        times = self.microseconds
        fastest = min(times, key=times.__getitem__, default=self.first)
        return fastest if times.get(fastest, 0) < CLEAR_GAIN * times.get(self.first, math.inf) else self.first

    def proposals(self, count: int) -> list[int]:
        untried = [at for at in range(len(self.candidates)) if at not in self.microseconds]
        best = self.candidates[self.best]
        near = (at for at in untried if sum(self.candidates[at][name] != best[name] for name in best) <= 2)
        # The cost model errs most between methods, so each gets its turn.
        methods: dict[tuple[int, ...], list[int]] = {}
        for at in untried[:2000]:
            each = self.candidates[at]
            method = (each.get("winograd", 0), each.get("stage", 0) > 0, each.get("parts", 1) > 1)
            methods.setdefault(method, []).append(at)
        varied = (at for row in itertools.zip_longest(*methods.values()) for at in row if at is not None)
        lead = itertools.islice(near, count * 5 // 8) if self.microseconds else [self.first]
        return list(dict.fromkeys([*lead, *itertools.islice(varied, count)]))[:count]


def searches_of(context: Context) -> list[Search]:
    """One for each kind of layer that has a choice, from the most work to the least."""
    families = (each for layer in layers_of(context) if (each := family_of(layer, context)))
    return searches_among(families, saved_schedules(context.hardware.device))


def searches_among(found: Iterable[Family], saved: Mapping[str, Schedule]) -> list[Search]:
    families = {each.key: each for each in found}
    return [
        Search(
            family,
            candidates,
            candidates.index(saved[key]) if key in saved and saved[key] in candidates else 0,
        )
        for key, family in sorted(families.items(), key=lambda item: -item[1].layer.head.macs)
        if len(candidates := family.candidates()) > 1
    ]


def tune(context: Context, device: str, seconds: float) -> str:
    """Saves the fastest schedules, and returns a line for the log."""
    searches = searches_of(context)
    search_all(searches, context, device, seconds)
    path = save(searches, context.hardware.device)
    trials = sum(len(search.microseconds) for search in searches)
    done = sum(bool(search.microseconds) for search in searches)
    return f"Timed {trials} schedules for {done} of {len(searches)} kinds of layer. The fastest are saved in {path}."


def search_all(searches: Sequence[Search], context: Context, device: str, seconds: float) -> None:
    """No program is started after the time is up, but one always is."""
    deadline, kind = time.monotonic() + seconds, context.hardware.kind
    # Compiling would disturb a device that is this machine's own processor.
    workers = min(os.cpu_count() or 1, 16) if kind == "gpu" else 1
    timing, started = threading.Lock(), itertools.count()

    def attempt(trials: Sequence[tuple[Search, int]]) -> None:
        if next(started) == 0 or time.monotonic() < deadline:
            _time_trials(trials, context, device, timing)

    with ThreadPoolExecutor(workers) as pool:
        while trials := [(search, at) for search in searches for at in search.proposals(PER_ROUND[kind])]:
            size = min(PER_PROGRAM[kind], max(-(-len(trials) // workers), PER_ROUND[kind]))
            list(pool.map(attempt, [trials[at : at + size] for at in range(0, len(trials), size)]))
            if time.monotonic() >= deadline:
                return


def save(searches: Sequence[Search], device: str) -> Path:
    return store(
        {each.family.key: dict(each.candidates[each.best]) for each in searches if each.microseconds}, device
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
    trials: Sequence[tuple[Search, int]], context: Context, device: str, timing: threading.Lock
) -> None:
    kernels = [search.family.kernels(search.candidates[at]) for search, at in trials]
    launches = [Launch.whole(kernel) for each in kernels for kernel in each]
    launches.insert(0, Launch.whole(_Delay(len(launches) if context.hardware.kind == "gpu" else 0)))
    try:
        with _trial_runner(launches, context, device) as program:
            start(program, 0)
            with timing:
                start(program, RUNS)
            events = program.times().events[:, 1:]
    except ToolchainError:
        # A device may refuse one schedule, for want of registers. It must not take the others with it.
        if len(trials) > 1:
            _time_trials(trials[: len(trials) // 2], context, device, timing)
            _time_trials(trials[len(trials) // 2 :], context, device, timing)
        elif trials[0][1] == trials[0][0].first:
            raise
        else:
            trials[0][0].microseconds[trials[0][1]] = math.inf
        return
    durations = iter(np.median(events[..., 1] - events[..., 0], axis=0) / 1e3)
    for (search, at), each in zip(trials, kernels, strict=True):
        search.microseconds[at] = float(sum(itertools.islice(durations, len(each))))


def start(program: runner.InstalledRunner, runs: int, inputs: bytes = b"", cache: Path | None = None) -> None:
    """With no runs, it only compiles the kernels."""
    request = np.array([runs > 0, 0, 0, 0, 0], "<u4").tobytes() + inputs
    done = subprocess.run(
        program.command(runs, cache or program.folder), input=request, capture_output=True, check=False
    )
    if done.returncode:
        raise ToolchainError(
            f"A trial ended with status {done.returncode}. {done.stderr[-500:].decode(errors='replace')}"
        )


@contextlib.contextmanager
def _trial_runner(
    launches: Sequence[Launch], context: Context, device: str
) -> Iterator[runner.InstalledRunner]:
    empty = Graph([], [], [])
    bare = replace(context, graph=empty, buffers=Buffers(Storages(empty)))
    constants = [x for launch in launches for x in launch.kernel.constants.values()]
    # Weights take turns in a ring as large as the model's, so that they are about as often in the cache.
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
    sources = Sources(
        "trial", "trial", launches, lay_out(launches, bare), WeightsFile(bytes(size), offsets), bare
    )
    with runner.installed(sources.runnable(), "trial", device) as program:
        yield program
