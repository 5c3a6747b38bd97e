"""Writes the files of an opencl bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesmith.codegen.kernel import INCLUDE, RANGES_HEADER
from edgesmith.codegen.templates import load, render
from edgesmith.memory.plan import LaunchPlan
from edgesmith.runtime.android import PAGE_FLAGS
from edgesmith.runtime.decoder import DecoderSources, find_decoder
from edgesmith.runtime.port_header import PORT_FUNCTIONS
from edgesmith.runtime.self_test import FLOAT_TOLERANCE, MIXED_TOLERANCE, TestVectors, make_vectors
from edgesmith.runtime.weights import Weights
from edgesmith.runtime.writer import HOSTED_PLATFORM, Recipe, read_files, shared_files
from edgesmith.targets.c.sources import TEMPLATES as C_TEMPLATES
from edgesmith.targets.opencl import cl2
from edgesmith.targets.opencl.arena import MACHINE
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import STREAMING, CachePolicyKernel
from edgesmith.targets.opencl.dependent.relay import RELAY
from edgesmith.targets.opencl.dialect import VECTORS
from edgesmith.targets.opencl.kernel import Constant, Launch
from edgesmith.targets.opencl.program import OpenClProgram
from edgesmith.targets.opencl.ranges.table import ExtentTable

HOST = Path(__file__).parent / "host"
TEMPLATES = Path(__file__).parent / "templates"
FLOAT64 = Path(__file__).parent / "float64.cl"
HALVES = Path(__file__).parent / "halves.cl"
MMA = Path(__file__).parent / "kernels" / "mma.cl"
BRANCHED = Path(__file__).parent / "dependent" / "branched.cl"
DOT = Path(__file__).parent / "kernels" / "panels" / "dot.cl"
# The same in every bundle.
LIBRARY = (HOST / "es_opencl.h", HOST / "es_opencl.c", cl2.HEADER, cl2.SOURCE)
_OPENING_NOTE = "`network` is a `struct {name}_network`, whose `session` you open first with `es_open`."


def runner_model(name: str) -> bytes:
    """For a model without ranges."""
    return render(TEMPLATES / "runner_model.h.j2", name=name, ranged=None).encode()


@dataclass(frozen=True)
class WeightsFile:
    content: bytes
    offsets: Mapping[Constant, int]
    initials: Sequence[
        tuple[int, int, int]
    ] = ()  # of the state: an address, its bytes, and their offset here


def pack_weights(launches: Sequence[Launch], plan: LaunchPlan) -> WeightsFile:
    # The slack also keeps the file from being empty, which no OpenCL buffer may be.
    weights = Weights(replace(MACHINE, slack=MACHINE.alignment))
    constants = dict.fromkeys(x for launch in launches for x in launch.kernel.constants.values())
    offsets = {constant: weights.add(constant.make()) for constant in constants}
    initials = [
        (start, len(data), weights.add(np.frombuffer(data, np.uint8))) for start, data in _initial_runs(plan)
    ]
    return WeightsFile(weights.finish(), offsets, initials)


def _initial_runs(plan: LaunchPlan) -> list[tuple[int, bytearray]]:
    """The state's first value, in the longest runs of bytes that have no cache in them."""
    runs: list[tuple[int, bytearray]] = []
    for state in sorted(plan.graph.states, key=lambda state: plan.addresses[state.current]):
        if state.current.size and not state.is_cache:
            address, data = plan.addresses[state.current], state.initial.astype(state.current.dtype).tobytes()
            if not runs or address > runs[-1][0] + MACHINE.aligned(len(runs[-1][1])):
                runs.append((address, bytearray()))
            start, run = runs[-1]
            run += bytes(address - start - len(run)) + data
    return runs


class Sources:
    def __init__(
        self,
        name: str,
        model: str,
        launches: Sequence[Launch],
        plan: LaunchPlan,
        weights: WeightsFile,
        context: Context,
    ) -> None:
        self.name, self.plan, self.weights, self.context = name, plan, weights, context
        self.launches = launches
        self.program = OpenClProgram(launches, plan, weights.offsets, context)
        ends = [launch.kernel.pipe for launch in launches if launch.kernel.pipe]
        # One pipe serves all pairs, since each empties it.
        self.pipe_packets = max((end.packets for end in ends), default=0)
        usable = {"svm": True, "pipes": bool(ends), "enqueue": bool(launches) and not plan.controls}
        self.features = sorted(feature for feature in context.features if usable[feature])
        self.uses_double = any(
            node.uses_double for x in launches for y in x.kernel.layers for node in y.nodes
        )
        extents = self.extents = context.liveness and ExtentTable(context.liveness, launches)
        self._values = {
            "name": name,
            "NAME": name.upper(),
            "model": model,
            "graph": replace(context.graph, inputs=context.graph.model_inputs),
            "extents": extents,
            "sizes": extents and extents.interface,
            "plan": plan,
            "weights": weights,
            "program": self.program,
            "awaited": {at for step in plan.steps for at in step.after},
            "queue_count": 1 + max((launch.queue for launch in launches), default=0),
            **PORT_FUNCTIONS,
            "features": self.features,
            "pipe_packets": self.pipe_packets,
            "uses_double": self.uses_double,
        }
        self.kernels = self.program.source(model, self._headers(launches)).encode()
        if "enqueue" in self.features:
            self.kernels += self._render(TEMPLATES / "root.cl.j2")

    def library(self) -> dict[str, bytes]:
        """The files that a user ships."""
        name = self.name
        return {
            f"{name}_kernels.cl": self.kernels,
            f"{name}_weights.bin": self.weights.content,
            f"{name}_net.h": self._render(TEMPLATES / "net.h.j2"),
            f"{name}_net.c": self._render(TEMPLATES / "net.c.j2"),
        } | read_files(*LIBRARY, *[INCLUDE / "es_scalar.h", RANGES_HEADER] * bool(self.extents))

    def rest(self) -> dict[str, bytes]:
        """The test programs and the build files."""
        recipe = Recipe(
            self.name,
            [f"{self.name}_net.c", *(path.name for path in LIBRARY if path.suffix == ".c")],
            flags=["-std=c11", "-O2"],
            libraries=["-lOpenCL"],
            environment=["POCL_WORK_GROUP_SPECIALIZATION=0"],  # or PoCL compiles each kernel twice
            check_arguments=['"$(DEVICE)"'],
        )
        vectors = self._vectors()
        files = {
            name: self._render(TEMPLATES / f"{name}.j2", vectors=vectors, page_flags=PAGE_FLAGS)
            for name in ("example.c", "README.md")
        }
        if decoder := find_decoder(self.context.graph):
            binding = DecoderSources(decoder, self.name, TEMPLATES / "decoder.j2", self._values)
            recipe = binding.added_to(recipe, has_example=True)
            files |= binding.files() | read_files(INCLUDE / "es_math.h")
            files["README.md"] += f"\n{binding.readme()}\n{_OPENING_NOTE.format(name=self.name)}\n".encode()
        ranged = self.extents and load(C_TEMPLATES / "ranged_runner.j2").make_module(self._values)
        model = self._render(TEMPLATES / "runner_model.h.j2", ranged=ranged)
        return files | shared_files(recipe, model, HOSTED_PLATFORM, vectors)

    def _headers(self, launches: Sequence[Launch]) -> str:
        def is_used(routine: str) -> bool:
            return any(routine in function.body for function in self.program.names)

        has_mma = is_used("ES_BLOCK(")
        needed = {
            HALVES: self.context.options.float16 or has_mma or is_used("es_widen4("),
            DOT: is_used("es_dot4("),
            MMA: has_mma,
            BRANCHED: any(launch.kernel.has_sized_barriers for launch in launches),
            RELAY: bool(self.program.relays),
            FLOAT64: self.uses_double,
            VECTORS: self.context.has_vectors,
            cl2.KERNEL_HEADER: "pipes" in self.features or "enqueue" in self.features,
            STREAMING: any(isinstance(x.kernel, CachePolicyKernel) and x.kernel.streamed for x in launches),
        }
        lanes = f"\n#define ES_LANES {self.context.hardware.vector_width}" * self.context.has_vectors
        return lanes + "".join(f"\n{path.read_text()}" for path, is_needed in needed.items() if is_needed)

    def _vectors(self) -> TestVectors:
        vectors = make_vectors(self.context.graph)
        scale = MIXED_TOLERANCE / FLOAT_TOLERANCE if self.context.options.float16 else 1
        return replace(vectors, tolerances=[scale * each for each in vectors.tolerances])

    def _render(self, template: Path, **more: object) -> bytes:
        return render(template, **self._values, **more).encode()
