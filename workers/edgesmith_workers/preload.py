"""What the nursery does once, so that its children need not."""

import contextlib
import importlib

from edgesmith.formats import READERS
from edgesmith.formats.nnl import syntax
from edgesmith.targets import get_target, target_names


def preload() -> None:
    for module in READERS.values():
        importlib.import_module(module)
    for name in target_names():
        # A plug-in that cannot load fails its own jobs, and no others.
        with contextlib.suppress(Exception):
            get_target(name)
    syntax.parse("")  # this builds the grammar's tables
