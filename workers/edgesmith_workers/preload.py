"""What the nursery does once, so that its children need not."""

import contextlib
import importlib
from pathlib import Path

from edgesmith import targets
from edgesmith.codegen import templates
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
    for template in Path(targets.__file__).parent.glob("c/templates/*.j2"):
        templates.load(template)
    syntax.parse("")  # this builds the grammar's tables
