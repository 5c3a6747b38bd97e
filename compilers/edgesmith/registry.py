"""The targets, by name. Another package adds one with an entry point in the group `edgesmith.targets`."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from edgesmith.errors import OptionError
from edgesmith.options import CompileOptions, DataOptions

log = logging.getLogger(__name__)

GROUP = "edgesmith.targets"
BUILT_IN = {
    "cpu": "edgesmith.targets.cpu.spec:SPEC",
    "dsp": "edgesmith.targets.dsp.spec:SPEC",
    "nnapi": "edgesmith.targets.nnapi.spec:SPEC",
    "tta": "edgesmith.targets.tta.spec:SPEC",
    "opencl": "edgesmith.targets.opencl.spec:SPEC",
}
# The target of a sweep that names none.
SWEPT_BY_DEFAULT = "tta"
# Flags and keywords that compiling and sweeping have besides the fields of `CompileOptions`.
_RESERVED = {
    *DataOptions.model_fields, "calibration", "camera_mean", "camera_scale", "dim", "force", "help", "json",
    "model", "output", "pin", "request", "shape", "target", "validation", "vary",
}  # fmt: skip


@dataclass(frozen=True)
class TargetSpec:
    """What the CLI, the API and the UI need of a target before they compile anything.

    Strings are import paths, "package.module:name", that are imported on first use. So reading every target's
    spec loads no code generator. An entry point names a spec, or just a `Target` class that needs none.
    """

    target: str  # a subclass of `targets.base.Target`
    options: type[CompileOptions] = CompileOptions  # a subclass's own fields become flags and form fields
    # Subclasses of `report.sections.Section`, held in the two reports under the target's name.
    build_section: type[BaseModel] | None = None
    run_section: type[BaseModel] | None = None
    diagram: type[BaseModel] | None = None  # what `Target.diagram` returns
    sweep: str = "edgesmith.targets.sweep:Sweep"  # that class or a subclass
    commands: str | None = None  # a Typer application, which becomes `edgesmith NAME ...`
    self_test: str | None = None  # a function of (device, as_json), which becomes `edgesmith doctor --NAME`

    @property
    def own_options(self) -> dict[str, FieldInfo]:
        fields = self.options.model_fields
        return {name: field for name, field in fields.items() if name not in CompileOptions.model_fields}


@functools.cache
def _entries() -> dict[str, EntryPoint]:
    own = {name: EntryPoint(name, path, GROUP) for name, path in BUILT_IN.items()}
    return own | {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in own}


def target_names() -> list[str]:
    return list(_entries())


def get_spec(name: str) -> TargetSpec:
    if name not in _entries():
        raise OptionError(f'There is no target "{name}". Choose from: {", ".join(target_names())}.')
    spec = _load(_entries()[name])
    if isinstance(spec, str):
        raise OptionError(spec)
    return spec


def specs() -> dict[str, TargetSpec]:
    """Leaves out a plug-in that cannot be loaded, so that it does not stop the other targets."""
    loaded = {name: _load(entry) for name, entry in _entries().items()}
    return {name: spec for name, spec in loaded.items() if isinstance(spec, TargetSpec)}


@functools.cache
def _load(entry: EntryPoint) -> TargetSpec | str:
    """The spec, or a message that says why there is none."""
    if entry.name in BUILT_IN:
        built_in: TargetSpec = entry.load()
        return built_in
    try:
        found = entry.load()
        spec = found if isinstance(found, TargetSpec) else TargetSpec(entry.value)
        _check_option_names(entry.name, spec.own_options)
    except Exception as error:
        message = f'The target "{entry.name}" ({entry.value}) cannot be loaded: {error}.'
        log.warning("%s", message)
        return message
    return spec


def _check_option_names(name: str, own: Mapping[str, FieldInfo]) -> None:
    """Options are one flat namespace, so two targets can share a name only for the same type and default."""
    if taken := sorted(own.keys() & _RESERVED):
        raise ValueError(f'its option "{taken[0]}" is one of Edgesmith\'s own flags, and needs another name')
    names = target_names()
    for other in names[: names.index(name)]:
        spec = _load(_entries()[other])
        theirs = spec.own_options if isinstance(spec, TargetSpec) else {}
        for option in own.keys() & theirs.keys():
            if any(
                getattr(own[option], key) != getattr(theirs[option], key) for key in ("annotation", "default")
            ):
                raise ValueError(
                    f'its option "{option}" differs from that of {other}, and needs another name'
                )
