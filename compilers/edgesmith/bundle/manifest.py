"""A bundle's manifest.json: what it was made from, and the digest of each file, so that it can be made again."""

import hashlib
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, ValidationError

from edgesmith.bundle import storage
from edgesmith.errors import BundleError
from edgesmith.options import describe
from edgesmith.report.record import Record
from edgesmith.runtime import toolchain
from edgesmith.targets.base import Build

MANIFEST = "manifest.json"


class Origin(Record):
    """What a build took besides its options. A digest is null for what was not a file."""

    model: str | None = Field(description="SHA-256.")
    import_options: dict[str, Any]
    calibration: str | None
    validation: str | None


class Manifest(Record):
    format_version: Literal[1] = 1
    edgesmith_version: str
    toolchain: str
    model_name: str
    origin: Origin
    target: str
    hardware: dict[str, Any] = Field(description="Resolved, so that `native` means the same anywhere.")
    options: dict[str, Any]
    files: dict[str, str] = Field(description="The SHA-256 of each other file.")


def with_manifest(build: Build, origin: Origin) -> Build:
    files = {name: content for name, content in build.files.items() if name != MANIFEST}
    report = build.report.model_copy(update={"files": sorted([*files, MANIFEST])})
    contents = storage.all_files(Build(files, report))
    manifest = Manifest(
        edgesmith_version=report.edgesmith_version,
        toolchain=f"ziglang {toolchain.version()}",
        model_name=report.model,
        origin=origin,
        target=report.target,
        hardware=report.hardware,
        options=report.options,
        files={name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
    )
    written = f"{manifest.model_dump_json(indent=1)}\n".encode()
    return replace(build, files=files | {MANIFEST: written}, report=report)


def read_manifest(text: str | bytes, where: str) -> Manifest:
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise BundleError(
            f"{where} is not a manifest that this version reads: {describe(error)[:300]}."
        ) from None
