"""One folder for each target, and the machinery that they share. `edgesmith.registry` lists them."""

import pkgutil
from typing import Any

from edgesmith.registry import get_spec, target_names
from edgesmith.targets.base import Target

__all__ = ["Target", "get_target", "target_names"]


def get_target(name: str) -> Target[Any]:
    """Imports the target's code. One that needs a host is given it here, since targets do not import each other."""
    kind = pkgutil.resolve_name(get_spec(name).target)
    target: Target[Any] = kind(get_target(kind.host_name)) if kind.host_name else kind()
    return target
