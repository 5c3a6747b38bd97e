"""Writes the files of a C bundle."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from edgesmith.codegen.kernel import RANGES_HEADER, Kernel
from edgesmith.codegen.templates import load, render
from edgesmith.codegen.text import byte_string
from edgesmith.memory.plan import Plan
from edgesmith.runtime.decoder import DecoderSources, find_decoder, is_decoder_file
from edgesmith.runtime.mapping import checksum
from edgesmith.runtime.port_header import PORT_FUNCTIONS
from edgesmith.runtime.self_test import TestVectors, make_vectors
from edgesmith.runtime.size_interface import SizeInterface
from edgesmith.runtime.writer import HOSTED_PLATFORM, Recipe, shared_files
from edgesmith.schedule.block import MachineModel
from edgesmith.targets.base import Request
from edgesmith.targets.c.network import Network, Prefetch
from edgesmith.targets.c.row_input import reader_of, without_row_input

TEMPLATES = Path(__file__).parent / "templates"
# Beyond this, compilers need gigabytes for a string literal, so the assembler includes a binary file.
MAX_LITERAL_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Platform:
    """How a bundle is built and started, for Edgesmith's own toolchain and for the user's."""

    about: str  # the hardware, in words
    header: Path  # becomes es_platform.h: input, output, counters and the entry point of the two programs
    zig_flags: Sequence[str]  # choose the target of the program that is run
    elf_flags: Sequence[str]  # the same for an ELF object, from which sizes are read
    user_flags: Sequence[str]  # for the Makefile and CMake
    user_link_flags: Sequence[str] = ()  # for the Makefile's and CMake's test programs
    linker_script: bytes = b""  # for the same, if they boot on a board
    user_compiler: str = ""  # if not the system's
    user_launcher: str = ""  # the emulator that starts a program
    libraries: Sequence[str] = ()
    threads: Path | None = None  # becomes es_threads.h, where a run can use several cores
    thread_flags: Sequence[str] = ("-pthread",)  # to link a program that includes it
    prefetch: Prefetch | None = None
    tcm_bytes: int = 0  # of tightly coupled memory, which the user may offer for kernels' tiles
    shares_code: bool = False  # flash is scarce, so layers of one shape get one function
    inline_cycles: int = 0  # with state, steps this short are inlined in `es_run`, for `entry_points` to call
    entry_points: Path | None = None  # a template whose macros replace the usual run, step and part

    def recipe(self, name: str, sources: Sequence[str], optimize: bool) -> Recipe:
        return Recipe(
            name,
            sources,
            flags=[*compile_flags(optimize), *self.user_flags],
            libraries=self.libraries,
            compiler=self.user_compiler,
            link_flags=self.user_link_flags,
            linker_script=self.linker_script,
            launcher=self.user_launcher,
        )


@dataclass(frozen=True)
class Extension:
    """What a bundle with an accelerator adds to the templates."""

    declarations: str = ""  # in the header
    definitions: str = ""  # in the network's C file, after its routines
    opening: str = ""  # statements at the start of the example and of the runner
    example_closing: str = ""
    runner_closing: str = ""
    readme: str = ""


class Sources:
    def __init__(
        self,
        plan: Plan[Kernel],
        machine: MachineModel,
        platform: Platform,
        request: Request,
        network: Network | None = None,
    ) -> None:
        self.extension = Extension()
        graph = self.graph = without_row_input(plan.graph)
        self.platform, self.name, self._optimize = platform, request.name, request.options.optimize
        self.threads = platform.threads if machine.cores > 1 else None
        self.network = network or Network(
            plan, machine, platform.prefetch if request.options.optimize else None, platform.tcm_bytes
        )
        if platform.shares_code and not network and request.options.optimize:
            self.network.share_functions()
        may_inline = request.options.optimize and not request.options.flash and machine.cores == 1
        if platform.inline_cycles and graph.states and may_inline and not network:
            self.network.inline_functions(plan, platform.inline_cycles)
        reader = reader_of(plan.graph)
        initial = [
            (
                plan.addresses[state.current],
                state.current.nbytes,
                max(values, default=0),
                self.network.weights.add(data) if len(values) > 1 else None,
            )
            for state in graph.states
            if not state.is_cache
            for data in [state.initial.astype(state.current.dtype)]
            for values in [set(data.tobytes())]
        ]
        self.weights = self.network.weights.finish()
        self._values = {
            "name": request.name,
            "NAME": request.name.upper(),
            "model": request.model,
            "graph": replace(graph, inputs=graph.model_inputs),
            "sizes": SizeInterface(graph) if graph.ranges else None,
            "plan": plan,
            "row_input": reader and reader[1].index,
            # The first region is the arena, and the others are arrays that the program defines.
            "arena_bytes": plan.regions[0].size if plan.regions else plan.arena_bytes,
            "arrays": [region for region in plan.regions[1:] if region.size],
            "machine": machine,
            "platform": platform,
            "network": self.network,
            "initial_states": initial,
            "weights_bytes": len(self.weights),
            # An accelerator's driver, which comes with a `network`, has programs of its own.
            "may_map": not network
            and len(self.weights) > MAX_LITERAL_BYTES
            and platform.header == HOSTED_PLATFORM,
            "flags": compile_flags(request.options.optimize),
            **PORT_FUNCTIONS,
            "byte_string": byte_string,
        }
        entry_points = platform.entry_points
        self._values["entry_points"] = entry_points and load(entry_points).make_module(self._values)
        self.decoder = find_decoder(graph)

    def library(self) -> dict[str, bytes]:
        """The network's code and the headers that it includes."""
        files = {
            f"{self.name}_net.h": self._render("net.h.j2"),
            f"{self.name}_net.c": self._code,
        }
        return files | {header.name: header.read_bytes() for header in self.network.headers}

    def rest(self) -> dict[str, bytes]:
        """The weights, the programs and the build files."""
        literal, vectors = len(self.weights) <= MAX_LITERAL_BYTES, self.vectors()
        files = {} if literal else {f"{self.name}_weights.bin": self.weights}
        if self.graph.ranges:
            files[RANGES_HEADER.name] = RANGES_HEADER.read_bytes()
        if self.threads:
            files["es_threads.h"] = self.threads.read_bytes()
        files |= {
            f"{self.name}_weights.c": self._render(
                "weights.c.j2",
                weights=self.weights if literal else None,
                checksum=self._values["may_map"] and checksum(self.weights),
            ),
            "example.c": self._render(
                "example.c.j2", self_test_id=self.self_test_id, failure=vectors.failure, vectors=vectors
            ),
            "README.md": self._render("README.md.j2", literal=literal),
        }
        if decoder := self._decoder_sources():
            files |= decoder.files() | {
                "README.md": b"\n".join([files["README.md"], decoder.readme().encode()])
            }
        runner_model = self._render("runner_model.h.j2")
        return files | shared_files(self.recipe(), runner_model, self.platform.header, vectors)

    def recipe(self) -> Recipe:
        name, platform = self.name, self.platform
        recipe = platform.recipe(name, [f"{name}_net.c", f"{name}_weights.c"], self._optimize)
        if self._values["may_map"]:
            mapping: Any = load(TEMPLATES / "mapping.j2").make_module(self._values)
            recipe = replace(recipe, make_rules=mapping.make_rules(), cmake_rules=mapping.cmake_rules())
        if decoder := self._decoder_sources():
            recipe = decoder.added_to(recipe, has_example=platform.header == HOSTED_PLATFORM)
        return (
            replace(recipe, link_flags=[*recipe.link_flags, *platform.thread_flags])
            if self.threads
            else recipe
        )

    def _decoder_sources(self) -> DecoderSources | None:
        values = self._values | {"extension": self.extension}
        return (
            DecoderSources(self.decoder, self.name, TEMPLATES / "decoder.j2", values)
            if self.decoder
            else None
        )

    @cached_property
    def self_test_id(self) -> str:
        """Ties a log from a board to this code and these weights."""
        digest = hashlib.sha256(self.weights)
        digest.update(self._code)
        return digest.hexdigest()[:16]

    @cached_property
    def _code(self) -> bytes:
        return self._render("net.c.j2")

    def vectors(self) -> TestVectors:
        return make_vectors(self.graph)

    def _render(self, template: str, **more: object) -> bytes:
        return render(TEMPLATES / template, extension=self.extension, **self._values, **more).encode()


def compile_flags(optimize: bool) -> list[str]:
    """The arena and the weights hold values of many types, hence no strict aliasing."""
    flags = ["-std=c11", "-O2", "-fno-strict-aliasing", "-fno-math-errno"]
    return (
        flags if optimize else [*flags, "-fno-tree-vectorize", "-fno-tree-slp-vectorize", "-DES_NO_VECTORISE"]
    )


def library_files(files: Mapping[str, bytes], name: str) -> dict[str, bytes]:
    """What `Sources.library` gave, out of all of a bundle's files."""
    return {
        path: content
        for path, content in files.items()
        if path in (f"{name}_net.c", f"{name}_net.h", f"{name}_device.h")
        or (
            path.startswith("es_")
            and path.endswith(".h")
            and path not in ("es_platform.h", "es_threads.h")
            and not is_decoder_file(path, name)
        )
    }
