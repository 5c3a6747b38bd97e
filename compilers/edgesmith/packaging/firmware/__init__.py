"""What the packages for microcontrollers share: sources that need no flags, and a self-test.

Arduino and CMSIS give a library no way to set flags or to check the processor, so the sources do both themselves.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgesmith.codegen.templates import render
from edgesmith.ir.tensor import DOUBLE, FLOAT
from edgesmith.packaging.base import package_name, processor_of, render_folder, required_file, template_values
from edgesmith.report.models import Report
from edgesmith.targets.base import Build
from edgesmith.targets.c.sources import MAX_LITERAL_BYTES, library_files

_TEMPLATES = Path(__file__).parent / "templates"
# Of a thread that runs the self-test, beyond the model's: for printing, and for another compiler's frames.
_STACK_MARGIN = 3072


@dataclass(frozen=True)
class Feature:
    title: str
    condition: str  # for the preprocessor


FEATURES = {
    "thumb": Feature("a Cortex-M core", "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'"),
    "ARM_FEATURE_DSP": Feature("the DSP extension", "defined(__ARM_FEATURE_DSP)"),
    "ARM_FEATURE_MVE": Feature(
        "integer and float Helium, with the FPU on", "defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)"
    ),
    "riscv_vector": Feature("RISC-V vectors", "defined(__riscv_vector)"),
}


@dataclass(frozen=True)
class Layout:
    """The folders of a package's C files."""

    header: str
    sources: str  # off the include path, since another model's es_*.h may be of another version
    self_test: str


def refusal(report: Report, presets: str) -> str | None:
    """`presets` are those that suit the ecosystem's boards, in words."""
    processor = processor_of(report)
    if processor is None:
        return f"It is for the {report.target} target. Compile for cpu, with the hardware {presets}."
    if processor.kind not in ("any", "microcontroller"):
        return f"It is for {processor.name}, which is no microcontroller. Compile for {presets}."
    return None


def binary_weights_refusal(report: Report) -> str | None:
    """For a build system that cannot tell the assembler where a file is."""
    if f"{report.name}_weights.bin" not in report.files:
        return None
    return f"Its weights are over {MAX_LITERAL_BYTES >> 20} MiB. Quantise the model, or give a flash budget."


def features(report: Report) -> tuple[str, ...]:
    processor = processor_of(report)
    assert processor, "other bundles are refused"
    return processor.features


def private_headers(build: Build) -> dict[str, bytes]:
    files, package = library_files(build.files, build.report.name), package_name(build.report)
    return {file: content for file, content in files.items() if Path(file).stem != package}


def firmware_files(build: Build, layout: Layout, templates: Path, **more: object) -> dict[str, bytes]:
    """The C files in their folders, and the ecosystem's own `templates`.

    Those include the self-test's hooks.h, and a README.md, which gains a section on calling the model.
    """
    report, name, package = build.report, build.report.name, package_name(build.report)
    needs = features(report)
    values: dict[str, Any] = (
        more
        | template_values(report)
        | {
            "level": report.hardware["level"],
            "needs": needs,
            "features": [FEATURES[each] for each in needs],
            "has_floats": any(x.dtype in (FLOAT.name, DOUBLE.name) for x in report.graph.tensors),
            "arrays": [region for region in report.memory.regions[1:] if region.bytes],
            "stack_bytes": -(-(report.memory.stack_bytes + _STACK_MARGIN) // 1024) * 1024,
        }
    )

    def around(template: str, file: str) -> bytes:
        source = required_file(build, file).decode(errors="replace")
        return render(_TEMPLATES / template, source=source, **values).encode()

    sources = private_headers(build) | {
        f"{package}.c": around("net.c.j2", f"{package}.c"),
        f"{name}_weights.c": around("weights.c.j2", f"{name}_weights.c"),
    }
    if weights := build.files.get(f"{name}_weights.bin"):
        sources[f"{name}_weights.bin"] = weights
    # With a copy of each header, since tools copy an example out of its package.
    headers = ["example_vectors.h", "es_scalar.h", *["es_ranges.h"] * bool(build.report.ranges)]
    self_test = {file: required_file(build, file) for file in headers}
    self_test[f"{name}_self_test.c"] = around("self_test.c.j2", "example.c")

    own = render_folder(templates, **values)
    own["README.md"] += render(_TEMPLATES / "calling.md.j2", **values).encode()
    return (
        own
        | {f"{layout.header}/{package}.h": around("net.h.j2", f"{package}.h")}
        | {f"{layout.sources}/{file}": content for file, content in sources.items()}
        | {f"{layout.self_test}/{file}": content for file, content in self_test.items()}
    )
