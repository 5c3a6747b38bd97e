"""Fingerprints builds, so that one with the same inputs as a stored build can reuse its bundle."""

import functools
import hashlib
import importlib.metadata
import json
from pathlib import Path

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

import edgesmith
from edgesmith.targets import get_target
from edgesmith_backend.tables import Build, Dataset, Model, Status
from edgesmith_backend.tables.hints import Unindexed

# Packages whose version can change a bundle's bytes: the C compiler, and those that read models and data.
_TOOLS = ("edgesmith", "ziglang", "numpy", "onnx", "pillow")


def fingerprint(*values: object) -> str:
    text = json.dumps(to_jsonable_python(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@functools.cache
def compiler_version() -> str:
    """A hash of the tools' versions and of the compiler's files, since a checkout changes without a new version."""
    root = Path(edgesmith.__file__).parent
    digest = hashlib.sha256(repr([importlib.metadata.version(name) for name in _TOOLS]).encode())
    for path in sorted(root.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def build_fingerprint(session: Session, build: Build) -> str:
    """Call this only on the worker that would compile: a preset such as `native` depends on the machine."""
    model, target = session.get_one(Model, build.model_id), get_target(build.target)
    options = dict(build.options)
    hardware = target.hardware(options.pop("hardware", None))
    data = [
        each and session.get_one(Dataset, each).sha256 for each in (build.calibration_id, build.validation_id)
    ]
    return fingerprint(
        model.sha256,
        model.name,
        build.target,
        options,
        hardware,
        data,
        [build.calibration_name, build.validation_name],  # the bundle's manifest holds them
        compiler_version(),
        _plugin_version(type(target)),
    )


@functools.cache
def _plugin_version(target: type) -> list[str]:
    package = target.__module__.partition(".")[0]
    owners = [] if package == "edgesmith" else importlib.metadata.packages_distributions().get(package, [])
    return [importlib.metadata.version(owner) for owner in owners]


def equal_build(session: Session, build: Build, digest: str) -> Build | None:
    """Only from the same project, so that no project learns of another's models or trusts its results."""
    if build.fresh:
        return None
    equal = select(Build).where(
        Build.fingerprint == digest,
        Unindexed(Build.project_id) == build.project_id,
        Build.has_status(Status.succeeded),
    )
    return session.scalar(equal.options(undefer(Build.report)).order_by(Build.created_at.desc()).limit(1))
