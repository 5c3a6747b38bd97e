"""An Android Studio project: a library module with the model and its Kotlin class, and an app that tests it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgesmith.codegen.templates import render
from edgesmith.ir import DType
from edgesmith.packaging.base import (
    Contents,
    Ecosystem,
    package_name,
    processor_of,
    render_folder,
    required_file,
)
from edgesmith.report.models import PortInfo, Report, TensorInfo
from edgesmith.runtime.android import OPENCL_LIBRARIES, PAGE_FLAGS, Binding
from edgesmith.runtime.self_test import VECTORS_HEADER, read_vectors
from edgesmith.targets import get_target
from edgesmith.targets.base import Build
from edgesmith.targets.c.sources import compile_flags
from edgesmith.targets.c.target import CTarget

_HERE = Path(__file__).parent
_PRESETS = "android, android-dotprod or portable"
# Android 7, which the android presets' Makefile builds for too.
_MIN_SDK = 24
# Android's ABIs, less those of 32 bits, which only portable code suits.
_WIDE_ABIS = ("arm64-v8a", "x86_64")
_NARROW_ABIS = ("armeabi-v7a", "x86")
_OPENCL_SOURCES = ("es_opencl.c", "es_layer.c")


class Android(Ecosystem):
    title = "Android library project"

    def refusal(self, report: Report) -> str | None:
        if report.target not in ("cpu", "nnapi", "opencl"):
            return f"It is for the {report.target} target. Compile for cpu, nnapi or opencl."
        processor = processor_of(report)
        if processor and processor.kind != "any" and processor.architecture != "aarch64":
            return f"It is for {processor.name}, which is no phone's processor. Compile for {_PRESETS}."
        if report.memory.regions or report.options.get("row_input"):
            return "It leaves RAM regions or its input's rows to the firmware. Compile it without them."
        if report.ranges:
            return f'Such a package has fixed sizes, but "{report.ranges[0].name}" has a range. Pin it.'
        return None

    def contents(self, build: Build, version: str) -> Contents:
        report, package, binding = build.report, package_name(build.report), _binding(build)
        sources, main = _sources(build, binding), f"{package}/src/main"
        checks, vectors = _self_test(build)
        flags = [*compile_flags(report.options.get("optimize", True)), *_processor_flags(binding.level)]
        is_arm = any(flag.startswith("-march=arm") for flag in flags)
        files = render_folder(
            _HERE / "templates",
            report,
            version=version,
            binding=binding,
            sources=[name for name in sources if name.endswith(".c")],
            abis=_WIDE_ABIS[:1] if is_arm else _WIDE_ABIS + _NARROW_ABIS * (report.target != "opencl"),
            flags=flags,
            page_flags=PAGE_FLAGS,
            opencl_libraries=OPENCL_LIBRARIES * (report.target == "opencl"),
            **checks,
        )
        files |= {f"{main}/cpp/{name}": content for name, content in sources.items()}
        files[f"{main}/cpp/{report.name}_jni.c"] = binding.jni()
        files[f"{main}/kotlin/edgesmith/{binding.class_name}.kt"] = binding.kotlin()
        for suffix in ("kernels.cl", "weights.bin") if report.target == "opencl" else ():
            name = f"{report.name}_{suffix}"
            files[f"{main}/resources/edgesmith/{name}"] = required_file(build, name)
        files |= {f"example/src/main/resources/vectors/{name}": content for name, content in vectors.items()}
        return Contents(
            files,
            archive_name=f"{package}-{version}-android.zip",
            archive_root=package,
            next_step="Open it in Android Studio and run `example`; README.md has the rest.",
        )


def _binding(build: Build) -> Binding:
    report = build.report
    ports = list(map(_held, report.inputs)), list(map(_held, report.outputs))
    if report.target == "opencl":
        return Binding(report.name, report.model, "opencl", _MIN_SDK, *ports)
    if processor := processor_of(report):
        return Binding(
            report.name, report.model, "cpu", _MIN_SDK, *ports, processor.name, "es_threads.h" in build.files
        )
    assert report.placement
    phone = get_target("nnapi").hardware(report.hardware)
    pieces = re.search(rb"#define \w+_PIECES (\d+)", required_file(build, f"{report.name}_net.h"))
    return Binding(
        report.name,
        report.model,
        "nnapi",
        phone.api_level,
        *ports,
        phone.host,
        partitions=len(report.placement.offloads),
        pieces=int(pieces[1]) if pieces else None,
    )


def _processor_flags(level: str) -> Sequence[str]:
    cpu = get_target("cpu")
    assert isinstance(cpu, CTarget)
    return cpu.platform(cpu.hardware(level)).user_flags


def _held(port: PortInfo) -> TensorInfo:
    return port.held.model_copy(update={"name": port.source.name})


def _sources(build: Build, binding: Binding) -> dict[str, bytes]:
    """The library's C files and headers, without the bundle's test programs and emulator."""
    name = binding.name
    own = {
        "cpu": [f"{name}_weights.c"],
        "nnapi": [f"{name}_weights.c", f"{name}_nnapi.c", f"{name}_device.h"],
        "opencl": _OPENCL_SOURCES,
    }[binding.target]
    files = {file: required_file(build, file) for file in (f"{name}_net.c", f"{name}_net.h", *own)}
    files |= {
        file: content
        for file, content in build.files.items()
        if re.fullmatch(r"es_(?!platform)\w+\.h", file)
        or (file == f"{name}_weights.bin" and binding.target != "opencl")
    }
    if binding.target == "opencl":
        text = b"".join(files[file] for file in _OPENCL_SOURCES).decode(errors="replace")
        values = {"functions": sorted(set(re.findall(r"\bcl[A-Z]\w+", text))), "libraries": OPENCL_LIBRARIES}
        files |= {
            file: render(_HERE / "opencl" / f"{file}.j2", **values).encode()
            for file in ("es_loader.h", "es_loader.c")
        }
    return files


def _self_test(build: Build) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The values of SelfTest.kt's template, and the files that it reads. A port without elements has none."""
    report = build.report
    vectors = read_vectors(required_file(build, VECTORS_HEADER), report)
    inputs, outputs = (
        [at for at, port in enumerate(ports) if all(port.held.shape)]
        for ports in (report.inputs, report.outputs)
    )
    files = {f"input{at}.bin": array.tobytes() for at, array in zip(inputs, vectors.inputs, strict=True)}
    files |= {f"output{at}.bin": array.tobytes() for at, array in zip(outputs, vectors.outputs, strict=False)}
    checked = [
        (at, array.size, _reader(array.dtype), tolerance)
        for at, array, tolerance in zip(outputs, vectors.outputs, vectors.tolerances, strict=False)
    ]
    return {"filled": inputs, "checked": checked, "must_fail": bool(vectors.failure)}, files


def _reader(dtype: DType) -> str:
    """Kotlin that takes the next value from the ByteBuffer `it`."""
    if dtype.kind == "f":
        return "it.getDouble()" if dtype.itemsize == 8 else "it.getFloat()"
    bits, value = 8 * dtype.itemsize, {1: "get", 2: "getShort", 4: "getInt", 8: "getLong"}[dtype.itemsize]
    return f"it.{value}().toLong()" + f" and {2**bits - 1}L" * (dtype.kind == "u" and bits < 64)
