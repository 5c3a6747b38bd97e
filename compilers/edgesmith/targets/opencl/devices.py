"""Builds host programs, and asks one of them for the OpenCL devices of this machine, a board or a phone."""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from edgesmith import devices as boards
from edgesmith.errors import ToolchainError, UnavailableError
from edgesmith.runtime import toolchain
from edgesmith.runtime.transports import LocalProcess, Program, Transport
from edgesmith.runtime.writer import read_files
from edgesmith.targets.opencl import on_device
from edgesmith.targets.opencl.hardware import PRESETS, OpenClHardware
from edgesmith.targets.opencl.sources import HOST, LIBRARY

INSTALL = (
    "Install your GPU's OpenCL driver, or PoCL: sudo apt-get install pocl-opencl-icd ocl-icd-opencl-dev."
)
# With __AVX__, OpenCL's header includes all of x86's intrinsics, which take longer to compile than the program.
_FLAGS = ("-std=c11", "-O1", "-g0", "-I.", "-U__AVX__")
_LINK = ("-framework", "OpenCL") if sys.platform == "darwin" else ("-s", "-lOpenCL")
_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Choice:
    """Which OpenCL device runs a program."""

    name: str  # its number or a part of its name; empty for the first GPU
    on: boards.Device | None = None  # the board or phone that has it, if not this machine

    @property
    def transport(self) -> Transport:
        return self.on or LocalProcess()

    @property
    def environment(self) -> dict[str, str]:
        return {"EDGESMITH_OPENCL_DEVICE": self.name}


class Device(BaseModel):
    """The fields are in the order in which host/devices.c prints them."""

    name: str
    platform: str
    driver: str
    compute_units: int
    max_work_items: int
    local_bytes: int
    vector_width: int
    cache_bytes: int
    cache_line_bytes: int
    is_cpu: bool
    has_float16: bool
    has_float64: bool
    has_mma: bool
    features: int  # bits, as in es_layer.h
    is_chosen: bool

    def hardware(self) -> OpenClHardware:
        if known := next((preset for preset in PRESETS.values() if preset.device == self.name), None):
            return known.model_copy(update={"name": "native"})
        usual = PRESETS["cpu" if self.is_cpu else "mobile"]
        return OpenClHardware.model_validate(
            usual.model_dump()
            | {
                "name": "native",
                "summary": f"{self.name}, by {self.platform}"[:200],
                "device": self.name[:200],
                "compute_units": min(self.compute_units, 4096),
                "max_work_items": min(self.max_work_items, 1024),
                "local_bytes": min(self.local_bytes, 48 * 1024),
                "vector_width": min(max(self.vector_width, 4), 16) if self.is_cpu else 4,
                "float64": self.has_float64,
                "mma": self.has_mma,
            }
            # A processor's runtime names the cache that all its cores share, of which little is ours.
            | (
                {"cache_bytes": min(self.cache_bytes, 2**30)}
                if self.cache_bytes >= 2**16 and not self.is_cpu
                else {}
            )
        )


def host_program(
    files: Mapping[str, bytes], arguments: Sequence[str], on: boards.Device | None = None
) -> Path:
    """Links with the host's library, which is among the files. EDGESMITH_OPENCL_CC names a compiler other than Zig."""
    compiler = os.environ.get("EDGESMITH_OPENCL_CC", "")
    chain, headers = on_device.opencl_toolchain(on) if on else (None, {})
    library = {path.name: files[path.name] for path in LIBRARY} | headers

    def compiled(source: str) -> Path:
        if chain:
            return chain.object(library, [*_FLAGS, source])
        return toolchain.build(library, [*_FLAGS, "-c", source], ".o", compiler)

    objects = {f"{path.stem}.o": compiled(path.name).read_bytes() for path in LIBRARY if path.suffix == ".c"}
    files, arguments = {**files, **headers, **objects}, [*_FLAGS, *arguments, *objects]
    return (
        chain.program(files, arguments)
        if chain
        else toolchain.build(files, [*arguments, *_LINK], ".exe", compiler)
    )


def device_choice(compiled_for: str | None, on: boards.Device | None = None) -> Choice:
    """The environment has the last word, so that a bundle can run on another machine."""
    return Choice(
        (os.environ.get("EDGESMITH_OPENCL_DEVICE") or compiled_for or "").strip().replace("\0", ""), on
    )


def list_devices(choice: Choice) -> list[Device]:
    """Raises UnavailableError if there is none."""
    # Runtimes are chosen by environment variables.
    return _listed(choice, tuple(sorted(os.environ.items())))


def chosen_device(choice: Choice) -> Device:
    devices = list_devices(choice)
    for device in devices:
        if device.is_chosen:
            return device
    lack = f'no OpenCL device "{choice.name}". Choose from: {numbered(devices)}.'
    raise choice.on.fault(f"has {lack}") if choice.on else UnavailableError(f"There is {lack}")


def numbered(devices: Sequence[Device]) -> str:
    return "; ".join(f"{at}: {device.name} ({device.platform})" for at, device in enumerate(devices))


@functools.lru_cache(8)
def _listed(choice: Choice, environment: tuple[tuple[str, str], ...]) -> list[Device]:
    files = read_files(*LIBRARY, HOST / "devices.c")
    if not choice.on:
        if found := _read_listing(_listing_here(files, choice)):
            return found
        raise UnavailableError(f"This machine has no OpenCL device. {INSTALL}")
    program = Program(host_program(files, ["devices.c"], choice.on), environment=choice.environment)
    with choice.on.install(program) as exchange:
        reply = exchange(b"")
    if reply.status:
        said = reply.errors[-500:].decode(errors="replace")
        raise choice.on.fault(f"has an OpenCL driver that failed with status {reply.status}.", said)
    if found := _read_listing(reply.output):
        return found
    raise choice.on.fault("has no OpenCL device. Install its GPU's driver, or use the cpu target.")


def _listing_here(files: Mapping[str, bytes], choice: Choice) -> bytes:
    try:
        done = subprocess.run(
            [host_program(files, ["devices.c"])],
            env=os.environ | choice.environment,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except ToolchainError as error:
        cause = str(error).splitlines()[:2][-1]
        raise UnavailableError(f"No OpenCL program can be built here ({cause}). {INSTALL}") from None
    except (OSError, subprocess.TimeoutExpired):
        raise UnavailableError(f"The OpenCL runtime does not answer. {INSTALL}") from None
    return b"" if done.returncode else done.stdout


def _read_listing(output: bytes) -> list[Device]:
    lines = output.decode(errors="replace").split("\n")
    rows = [line.split("\t")[1:] for line in lines if line.startswith("device\t")]
    return [
        Device.model_validate(dict(zip(Device.model_fields, map(str.strip, row), strict=True)))
        for row in rows
    ]
