"""Live validation for the NNL and hardware editors. A child process does the parsing, never the API."""

from contextlib import suppress
from typing import Annotated, Any, Protocol

from fastapi import Body, Depends, HTTPException, Request

from edgesmith.descriptions import ADF, parse_hardware
from edgesmith.errors import OptionError
from edgesmith.exploration import parameters
from edgesmith.options import QUANTISATION_OPTIONS, ImportOptions
from edgesmith.registry import get_spec, specs
from edgesmith.targets import get_target
from edgesmith.targets.base import Target
from edgesmith.targets.options import own_option_names, tuned_option_names
from edgesmith.targets.sweep import get_sweep
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.file_graphs import FileReader
from edgesmith_backend.options import stored
from edgesmith_backend.schemas.common import require_storable
from edgesmith_backend.schemas.machines import HardwareFile
from edgesmith_backend.schemas.resources import AnyOptions
from edgesmith_backend.schemas.studio import (
    HardwareCatalog,
    HardwareCheck,
    NnlCheck,
    NnlRequest,
    OptionSchemas,
    TargetSchemas,
)

router = guarded_router("design")


class Checker(FileReader, Protocol):
    """Each method works in another process. A check returns the response's fields."""

    def check_nnl(self, source: str, options: dict[str, Any]) -> dict[str, Any]: ...

    def check_hardware(self, target: str, description: dict[str, Any]) -> dict[str, Any]: ...


async def _checker(request: Request) -> Checker:
    checker: Checker = request.app.state.checker
    return checker


CheckerDep = Annotated[Checker, Depends(_checker)]


def _target(name: str) -> Target[Any]:
    try:
        return get_target(name)
    except OptionError as error:
        raise HTTPException(404, str(error)) from None


@router.post("/nnl/check")
def check_nnl(checker: CheckerDep, body: NnlRequest) -> NnlCheck:
    """The first error of `source`, or its graph, at once. It takes no other file, and stores nothing."""
    return NnlCheck.model_validate(checker.check_nnl(body.source, stored(body.options)))


@router.get("/targets/{name}/hardware")
def get_hardware(name: str) -> HardwareCatalog:
    """The schema of the target's hardware descriptions, and its presets."""
    target = _target(name)
    return HardwareCatalog(
        json_schema=target.hardware_type.model_json_schema(),
        default=target.default_hardware,
        presets={preset: values.model_dump(mode="json") for preset, values in target.presets().items()},
    )


def _hardware_titles() -> dict[str, str]:
    titles: dict[str, str] = {}
    for target in specs():
        with suppress(OptionError):  # a plug-in that cannot be loaded, as `GET /targets` says
            fields = get_target(target).hardware_type.model_fields
            titles |= {name: field.title or "" for name, field in fields.items()}
    return titles


@router.get("/options")
def get_option_schemas() -> OptionSchemas:
    """Every option of a build."""
    return OptionSchemas(
        json_schema=AnyOptions.model_json_schema(),
        importing=list(ImportOptions.model_fields),
        quantising=list(QUANTISATION_OPTIONS),
        tuned=tuned_option_names(),
        by_target={target: own_option_names(target) for target in specs()},
        hardware_titles=_hardware_titles(),
    )


@router.get("/targets/{name}/schemas")
def get_target_schemas(name: str) -> TargetSchemas:
    """The target's own options, but for those that only tuning sets, and what a sweep can vary."""
    schema = get_spec(_target(name).name).options.model_json_schema()
    return TargetSchemas(
        options=schema
        | {"properties": {option: schema["properties"][option] for option in own_option_names(name)}},
        sweep_parameters=list(parameters(name)),
        sweep_defaults={field: list(values) for field, values in get_sweep(name).defaults.items()},
    )


@router.post("/targets/{name}/hardware/read")
def read_hardware_file(name: str, body: HardwareFile) -> dict[str, Any]:
    """The whole description that a file holds, as the command line reads it. Stores nothing."""
    target, stated = _target(name), parse_hardware(body.filename, body.text.removeprefix("\ufeff"))
    hardware = target.hardware(stated)
    if body.filename.lower().endswith(ADF):
        hardware = target.hardware(body.around | {"summary": ""} | hardware.model_dump(exclude_unset=True))
    return dict(hardware.model_dump(mode="json"))


@router.post("/targets/{name}/hardware/check")
def check_hardware(
    checker: CheckerDep, name: str, description: Annotated[dict[str, Any], Body()]
) -> HardwareCheck:
    """Completes a description, which may start from the preset that its key `base` names, or names its bad fields."""
    try:
        require_storable(description)
    except ValueError as error:
        raise OptionError(f"Bad hardware description: {error}.") from None
    return HardwareCheck.model_validate(checker.check_hardware(_target(name).name, description))
