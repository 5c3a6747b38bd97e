"""A Python wheel for Linux: the network as a shared library, and `model.py`, which calls it through ctypes."""

import base64
import hashlib
import json
import re
from pathlib import Path

import numpy as np

from edgesmith.packaging.base import Contents, Ecosystem, package_name, processor_of, render_folder
from edgesmith.packaging.python.library import platform_tag, shared_library
from edgesmith.report.models import Report
from edgesmith.runtime.runner import failure
from edgesmith.runtime.session.conversions import Conversion
from edgesmith.targets.base import Build

_HERE = Path(__file__).parent
_PRESETS = "native, x86-64-v3, aarch64 or the like"
_STATUSES = (1, 2, 7)
_OWN_FAILURES = {4: "The model's threads cannot be started."}


class Wheel(Ecosystem):
    title = "Python wheel"
    saved_as = "archive"
    links_code = True

    def refusal(self, report: Report) -> str | None:
        processor = processor_of(report)
        if processor is None:
            return f"It is for the {report.target} target. Compile for cpu, with the hardware {_PRESETS}."
        if processor.kind not in ("any", "application"):
            return f"It is for {processor.name}, and a wheel is for a Linux computer. Compile for {_PRESETS}."
        if report.memory.regions or report.options.get("row_input"):
            return "It leaves RAM regions or its input's rows to the firmware. Compile it without them."
        if report.ranges:
            return f'Such a package has fixed sizes, but "{report.ranges[0].name}" has a range. Pin it.'
        return None

    def contents(self, build: Build, version: str) -> Contents:
        report, package = build.report, package_name(build.report)
        processor = processor_of(report)
        assert processor, "other bundles are refused"
        inputs = [Conversion(port, at, is_input=True) for at, port in enumerate(report.inputs)]
        outputs = [
            Conversion(port, at, is_input=False) for at, port in enumerate(report.outputs, len(inputs))
        ]
        library = shared_library(build, processor, inputs, outputs)
        tag = f"py3-none-{platform_tag(library, processor.architecture)}"
        description = {
            "level": processor.name,
            "arena_bytes": report.memory.arena_bytes,
            "arena_alignment": report.memory.arena_alignment,
            "state_bytes": report.memory.state_bytes,
            "needs_ml_dtypes": any(map(_is_of_ml_dtypes, (*inputs, *outputs))),
            "failures": {status: str(failure(status)) for status in _STATUSES} | _OWN_FAILURES,
            "inputs": list(map(_port, inputs)),
            "outputs": list(map(_port, outputs)),
        }
        # As the wheel specification normalises a distribution's name.
        stem = f"{re.sub('_+', '_', package).lower()}-{version}"
        own = render_folder(_HERE / "templates", report, version=version, tag=tag, **description)
        files = {
            f"{package}/model.py": (_HERE / "model.py").read_bytes(),
            f"{package}/ports.py": (_HERE / "ports.py").read_bytes(),
            f"{package}/model.json": f"{json.dumps(description, indent=1)}\n".encode(),
            f"{package}/network.so": library,
        } | dict(sorted(own.items(), key=lambda item: item[0].startswith("dist-info/")))
        files = {re.sub("^dist-info/", f"{stem}.dist-info/", path): each for path, each in files.items()}
        return Contents(
            _with_record(files, f"{stem}.dist-info/RECORD"),
            archive_name=f"{stem}-{tag}.whl",
            next_step=f"Install it with pip, on {processor.architecture} Linux. `python -m {package}` tests it.",
        )


def _port(conversion: Conversion) -> dict[str, object]:
    """The fields of `ports.Port`."""
    port, frames = conversion.port, conversion.port.frames
    return {
        "name": conversion.name,
        "shape": conversion.shape,
        "dtype": (conversion.dtype.name if port.labels else port.source.dtype),
        "c_dtype": conversion.dtype.name,
        "scale": port.source.scale,
        "zero_point": port.source.zero_point,
        "labels": port.labels,
        "classes": port.classes,
        "has_batch": port.has_batch,
        "shape_port": port.shape_port,
        "is_streamed": frames is not None,
        "time_axis": frames.axis if frames else None,
    }


def _is_of_ml_dtypes(conversion: Conversion) -> bool:
    port = conversion.port
    return not port.labels and np.dtype(port.source.dtype).type.__module__ == "ml_dtypes"


def _with_record(files: dict[str, bytes], record: str) -> dict[str, bytes]:
    def line(path: str, content: bytes) -> str:
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        return f"{path},sha256={digest},{len(content)}\n"

    return files | {record: ("".join(line(*item) for item in files.items()) + f"{record},,\n").encode()}
