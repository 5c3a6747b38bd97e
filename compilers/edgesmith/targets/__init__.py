"""One folder for each target, and the machinery that they share. `edgesmith.registry` lists them."""

import pkgutil
from typing import Any

from edgesmith.errors import OptionError
from edgesmith.registry import get_spec, target_names
from edgesmith.report.models import TargetStatus
from edgesmith.targets.base import Target

__all__ = ["Target", "get_target", "target_names", "target_status"]


def get_target(name: str) -> Target[Any]:
    """Imports the target's code. One that needs a host is given it here, since targets do not import each other."""
    path = get_spec(name).target
    try:
        kind = pkgutil.resolve_name(path)
    except ImportError as error:
        raise OptionError(f'The target "{name}" ({path}) cannot be loaded: {error}.') from None
    target: Target[Any] = kind(get_target(kind.host_name)) if kind.host_name else kind()
    return target


def target_status(name: str) -> TargetStatus:
    """For a plug-in that cannot be loaded, it says why."""
    try:
        target = get_target(name)
    except OptionError as error:
        unusable: dict[str, Any] = {
            "can_compile": False,
            "can_run": False,
            "default_hardware": "",
            "presets": {},
        }
        return TargetStatus(name=name, summary="A plug-in", detail=str(error), **unusable)
    return target.status()
