"""RBF support vector machines of 4 and 7 classes, from -O0 to tuned, and beside ONNX Runtime.

    python -m benchmarks.svm

Every build's labels are checked against scikit-learn's. It needs Valgrind, and rewrites docs/results/svm.md.
"""

import ctypes
import importlib.metadata
import statistics
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import edgesmith
from benchmarks import timing
from edgesmith.runtime import toolchain
from edgesmith.runtime.transports import LocalProcess
from edgesmith.targets import get_target
from edgesmith.targets.c import sources
from edgesmith.targets.cpu.hardware import host_triple
from tests.support.pipelines import Fitted, digits, fitted

CLASSES = (4, 7)
BATCH = 128
# The timers that are compared: ours, then ONNX Runtime's.
WAYS = {
    "both from Python": ("python", "single"),
    "ours from C, theirs from Python": ("c", "single"),
    "ours from C, theirs in a batch": ("c", "batch"),
}
CACHEGRIND = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--D1=32768,8,64"]
EVENTS = {"{} classes, accesses": ("Dr", "Dw"), "Cache misses": ("D1mr", "D1mw"), "Branches": ("Bc", "Bi")}
TUNED_FLAGS, SCALAR_FLAGS = sources.compile_flags(True), sources.compile_flags(False)
ROLLED_FLAGS = [*TUNED_FLAGS, "-fno-unroll-loops"]


@dataclass(frozen=True, eq=False)
class Variant:
    """Builds between -O0 and tuned are no options of the product, so they are patched in."""

    title: str
    target: str
    flags: Sequence[str]
    optimize: bool = True
    kernels: bool = True
    hardware: str | None = None
    fixed_point: bool = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for module in ("builder", "target"):
                name = f"edgesmith.targets.c.{module}.compile_flags"
                stack.enter_context(mock.patch(name, return_value=list(self.flags)))
            if not self.kernels:
                stack.enter_context(mock.patch.object(type(get_target(self.target)), "families", ()))
            yield

    def build(self, model: Fitted) -> tuple[edgesmith.Bundle, float]:
        """The bundle, and the share of its labels that are scikit-learn's."""
        options = {"quantize": "int8", "calibration": {"x": model.training}} if self.fixed_point else {}
        with self.applied():
            bundle = edgesmith.compile(
                model.path, self.target, optimize=self.optimize, hardware=self.hardware, **options
            )
            labels = bundle.run({"X": model.x})["label"].ravel()
        agreement = float(np.mean(labels == model.estimator.predict(model.x)))
        assert agreement >= (0.99 if self.fixed_point else 1), (self.title, agreement)
        return bundle, agreement

    def events(self, bundle: edgesmith.Bundle, model: Fitted) -> str:
        """One prediction's counts by Cachegrind: a run of many samples, less one of half as many."""
        target, totals = get_target(self.target), []
        with self.applied(), tempfile.NamedTemporaryFile("r") as log:
            transport = LocalProcess([*CACHEGRIND, f"--cachegrind-out-file={log.name}"])
            with mock.patch.object(type(target), "transport", return_value=transport):
                for count in (BATCH, 2 * BATCH):
                    bundle.run({"X": model.x[:count]})
                    lines = dict(
                        line.split(":", 1) for line in Path(log.name).read_text().splitlines() if ":" in line
                    )
                    totals.append(
                        dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True))
                    )
        counts = (
            sum(totals[1][name] - totals[0][name] for name in names) / BATCH for names in EVENTS.values()
        )
        return " | ".join(f"{count:,.0f}" for count in counts)

    def timer(self, bundle: edgesmith.Bundle, model: Fitted) -> timing.Timer:
        def timer(repeat: int) -> float:
            with self.applied():
                return timing.bundle_timer(bundle, {"X": model.x[:1]})(repeat)

        return timer


# Each ladder ends with the tuned build, and then that build with the branches of its loops put back.
CPU = (
    Variant("`-O0`", "cpu", SCALAR_FLAGS, optimize=False),
    Variant("Fused layers", "cpu", SCALAR_FLAGS, kernels=False),
    Variant("Packed weights and register tiles", "cpu", SCALAR_FLAGS, hardware="portable"),
    Variant("Vectors: the tuned build", "cpu", TUNED_FLAGS),
    Variant("Tuned, with the branches put back", "cpu", ROLLED_FLAGS),
)
DSP = (
    Variant("`-O0`", "dsp", SCALAR_FLAGS, optimize=False, fixed_point=True),
    Variant("Fused layers", "dsp", SCALAR_FLAGS, kernels=False, fixed_point=True),
    Variant("Vectors: the tuned build", "dsp", TUNED_FLAGS, fixed_point=True),
    Variant(
        "Tuned, with the branches put back",
        "dsp",
        [*ROLLED_FLAGS, "-mllvm", "-disable-hexagon-hwloops"],
        fixed_point=True,
    ),
    Variant("Float, `-O0`", "dsp", SCALAR_FLAGS, optimize=False),
)
TUNED_CPU, TUNED_DSP = CPU[3], DSP[2]


def loop_timer(call: Callable[[], object], predictions: int = 1) -> timing.Timer:
    """The median over short loops of calls, since reading Python's clock costs a good part of one call."""

    def timer(repeat: int) -> float:
        calls = 1 if predictions > 1 else 10
        times = timeit.repeat(call, number=calls, repeat=max(repeat // (calls * predictions), 3))
        return 1e3 * statistics.median(times) / calls / predictions

    return timer


def called_from_python(bundle: edgesmith.Bundle, model: Fitted) -> Callable[[], object]:
    """The bundle as a shared library. Like ONNX Runtime's `run`, a call takes an array and gives new ones."""
    folder, report = model.path.with_suffix(""), bundle.report
    bundle.save(folder)
    files = [f"{report.name}_net.c", f"{report.name}_weights.c"]
    flags = ["-target", host_triple(), "-mcpu=native", *TUNED_FLAGS, "-shared", "-fPIC"]
    toolchain.zig_cc([*flags, *files, "-o", "model.so"], folder)
    run = getattr(ctypes.CDLL(str(folder / "model.so")), f"{report.name}_run")
    memory = np.zeros(report.memory.arena_bytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    arena, sample = ctypes.c_void_p(memory.ctypes.data + start), model.x[:1]
    given, *results = (
        np.ndarray(port.held.shape, port.held.dtype, memory, start + port.offset)
        for port in (*report.inputs, *report.outputs)
    )

    def call() -> list[np.ndarray]:
        given[:] = sample
        run(arena)
        return [result.copy() for result in results]

    np.testing.assert_allclose(call()[1], model.estimator.decision_function(sample), atol=1e-4)
    return call


def microseconds(timers: dict[str, timing.Timer]) -> dict[str, float]:
    return {name: 1e3 * milliseconds for name, milliseconds in timing.side_by_side(timers).items()}


def beside_peer(bundle: edgesmith.Bundle, model: Fitted) -> list[str]:
    """A row for each of WAYS."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(model.path), options)
    np.testing.assert_array_equal(session.run(None, {"X": model.x})[0], model.estimator.predict(model.x))
    one, many = {"X": model.x[:1]}, {"X": model.x[:BATCH]}
    timers = {
        "c": timing.bundle_timer(bundle, one),
        "python": loop_timer(called_from_python(bundle, model)),
        "single": loop_timer(lambda: session.run(None, one)),
        "batch": loop_timer(lambda: session.run(None, many), BATCH),
    }
    times = microseconds(timers)
    pairs = [(times[ours], times[theirs]) for ours, theirs in WAYS.values()]
    return [f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}" for ours, theirs in pairs]


def ladder(values: dict[Variant, float], tuned: Variant, unit: str) -> list[str]:
    """For each build: its figure, and the share of the whole saving that its step makes."""
    figures, last = list(values.values()), list(values).index(tuned)
    whole = figures[0] - figures[last]
    cells = []
    for at, figure in enumerate(figures):
        share = f"{round(100 * (figures[at - 1] - figure) / whole)}%" if 0 < at <= last else ""
        cells.append(f"{figure:{unit}} | {figures[0] / figure:.1f} | {share}")
    return cells


@dataclass(frozen=True)
class Study:
    model: list[str]
    cpu: list[str]
    events: list[str]
    dsp: list[str]
    peer: list[str]
    conditions: str


def study(classes: int, folder: Path) -> Study:
    data, steps = digits(classes), (StandardScaler(), SVC())
    model = fitted(folder / f"ovr{classes}.onnx", data, *steps, zipmap=False)
    bare = fitted(
        folder / f"ovo{classes}.onnx",
        data,
        StandardScaler(),
        SVC(decision_function_shape="ovo"),
        zipmap=False,
    )
    bundles, agreements = {}, {}
    for variant in (*CPU, *DSP):
        bundles[variant], agreements[variant] = variant.build(model)
    runs = {}
    for variant in DSP:
        with variant.applied():
            runs[variant] = bundles[variant].measure({"X": model.x[:1]}).report

    timers = {variant.title: variant.timer(bundles[variant], model) for variant in CPU}
    times = microseconds(timers)
    peer = beside_peer(bundles[TUNED_CPU], model) + beside_peer(TUNED_CPU.build(bare)[0], bare)
    return Study(
        model=[
            f"{steps[1].n_support_.sum()}",
            f"{len(model.x)}",
            f"{model.estimator.score(model.x, model.y):.1%}",
            f"{agreements[TUNED_CPU]:.1%}",
            f"{agreements[TUNED_DSP]:.1%}",
            f"{1e3 * runs[DSP[0]].latency_ms:.1f}, {1e3 * runs[TUNED_DSP].latency_ms:.1f}",
        ],
        cpu=ladder({variant: times[variant.title] for variant in CPU}, TUNED_CPU, ".2f"),
        events=[variant.events(bundles[variant], model) for variant in CPU],
        dsp=ladder({variant: run.counters["packets"] for variant, run in runs.items()}, TUNED_DSP, ","),
        peer=peer,
        conditions=timing.conditions(bundles[TUNED_CPU]),
    )


def table(titles: Sequence[str], headings: Sequence[str], columns: Sequence[list[str]]) -> str:
    """`headings` repeat for each number of classes, which takes the place of their {}."""
    names = [heading.format(classes) for classes in CLASSES for heading in headings]
    rows = [f"| {' | '.join(cells)} |" for cells in zip(titles, *columns, strict=True)]
    return "\n".join([f"| | {' | '.join(names)} |", "| --- |" + " --: |" * len(names), *rows])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        studies = [study(classes, Path(folder)) for classes in CLASSES]
    facts = (
        "Support vectors",
        "Test samples",
        "Accuracy in scikit-learn",
        "Labels equal to scikit-learn's: cpu, float",
        "Labels equal to scikit-learn's: dsp, fixed point",
        "dsp, µs at `-O0` and tuned (estimated)",
    )
    ways = [f"`{shape}`: {way}" for shape in ("ovr", "ovo") for way in WAYS]
    steps = ("Speed-up", "Share")
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("scikit-learn", "skl2onnx")
    )
    sections = {
        "models": table(facts, ["{} classes"], [each.model for each in studies]),
        "cpu": table([v.title for v in CPU], ["{} classes, µs", *steps], [each.cpu for each in studies]),
        "events": table([v.title for v in CPU], list(EVENTS), [each.events for each in studies]),
        "dsp": table([v.title for v in DSP], ["{} classes, packets", *steps], [each.dsp for each in studies]),
        "peer": table(ways, ["{} classes, our µs", "Their µs", "Ratio"], [each.peer for each in studies])
        + f"\n\n{studies[0].conditions} Models from {versions}.",
    }
    for name, text in sections.items():
        print(text, end="\n\n")
        timing.publish("results/svm.md", name, text)


if __name__ == "__main__":
    main()
