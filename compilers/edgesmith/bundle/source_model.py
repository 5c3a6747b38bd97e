"""Finds the model that a bundle was compiled from. A bundle holds only its name, digest and import options."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from edgesmith import formats
from edgesmith.bundle.manifest import MANIFEST, Origin, read_manifest
from edgesmith.formats.sources import model_digest
from edgesmith.options import ImportOptions
from edgesmith.targets.base import Build


def recorded_origin(build: Build) -> Origin | None:
    manifest = build.files.get(MANIFEST)
    return read_manifest(manifest, MANIFEST).origin if manifest else None


def find_model(build: Build, places: Sequence[Path]) -> Path | None:
    """At one of `places`, or in the current folder. A file counts only if it has the recorded digest."""
    origin, places = recorded_origin(build), [*places, Path(Path(build.report.model).name)]
    if not origin:
        return None
    encoder = origin.import_options.get("encoder")
    return next((x for x in places if x.exists() and model_digest(x, encoder) == origin.model), None)


def import_as_compiled(build: Build, path: str | PathLike[str]) -> formats.Model:
    origin = recorded_origin(build)
    return formats.load(path, ImportOptions.parse(origin.import_options if origin else {}), with_digest=True)
