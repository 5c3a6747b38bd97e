"""The targets, by name. Another package adds one with an entry point in the group `edgesmith.targets`."""

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from edgesmith.errors import OptionError
from edgesmith.targets.base import Target

GROUP = "edgesmith.targets"

_BUILT_IN = {
    "cpu": "edgesmith.targets.cpu:CpuTarget",
    "dsp": "edgesmith.targets.dsp:DspTarget",
    "nnapi": "edgesmith.targets.nnapi.target:NnapiTarget",
    "tta": "edgesmith.targets.tta.target:TtaTarget",
    "opencl": "edgesmith.targets.opencl.target:OpenClTarget",
}


@functools.cache
def _registry() -> dict[str, EntryPoint]:
    own = {name: EntryPoint(name, value, GROUP) for name, value in _BUILT_IN.items()}
    return own | {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in own}


def target_names() -> list[str]:
    return list(_registry())


def get_target(name: str) -> Target[Any]:
    if name not in _registry():
        raise OptionError(f'There is no target "{name}". Choose from: {", ".join(target_names())}.')
    target: Target[Any] = _registry()[name].load()()
    return target
