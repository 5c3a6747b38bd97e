"""Checks NNL source for an editor. It generates no weights, and returns errors as data."""

from pathlib import Path

import numpy as np
from pydantic import Field

from edgesmith.errors import EdgesmithError
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.syntax import parse
from edgesmith.formats.nnl.top_level import TopLevel
from edgesmith.ir import Graph
from edgesmith.options import ImportOptions
from edgesmith.report.record import Record


class SourceError(Record):
    line: int = Field(default=1, description="From 1. An error with no place of its own is at the start.")
    column: int = 1
    message: str
    advice: str = ""


def check(source: str, folder: Path, options: ImportOptions) -> Graph | SourceError:
    """The graph's seeded weights are placeholders. A weights file is looked for in `folder`."""
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        with np.errstate(all="ignore"):
            return TopLevel(len(text), folder, options, trial=True).run(parse(text))
    except Fault as fault:
        line, column = fault.place or (1, 1)
        return SourceError(line=line, column=column, message=fault.cause, advice=fault.advice)
    except EdgesmithError as error:
        return SourceError(message=str(error))
