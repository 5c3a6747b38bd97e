"""`python -m edgesmith_workers.child` is the nursery for jobs: each child does the one that a folder describes."""

import logging
import os
import traceback
from pathlib import Path

from edgesmith.errors import EdgesmithError
from edgesmith_workers import confinement
from edgesmith_workers.nursery import serve
from edgesmith_workers.orders import ORDER, JobFolder, Result, describe_fault, failure
from edgesmith_workers.preload import preload
from edgesmith_workers.work import perform


def _without_server_paths(message: str, folder: JobFolder) -> str:
    for place in (*folder.uploads.glob("*"), folder.root):
        message = message.replace(f"{place}{os.sep}", "")
    return message.encode(errors="replace").decode().replace("\0", "")


def attempt(folder: JobFolder) -> Result:
    try:
        return perform(ORDER.validate_json(folder.order.read_bytes()), folder)
    except EdgesmithError as error:
        code = type(error).__name__.removesuffix("Error").lower()
        return failure(_without_server_paths(str(error), folder), code, **error.details)
    except MemoryError:
        return failure("The job asked for more memory than the server has.", "limit")
    except Exception as error:
        traceback.print_exc()
        return describe_fault(error)


class _JobLog(logging.Handler):
    def __init__(self, folder: JobFolder) -> None:
        super().__init__()
        self._folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        self._folder.announce(_without_server_paths(record.getMessage(), self._folder))


def do_job(root: str) -> None:
    """Runs just after the fork, with one thread and no descriptor but the standard three."""
    folder = JobFolder(Path(root))
    confinement.enter(folder)
    compiler_log = logging.getLogger("edgesmith")
    compiler_log.setLevel(logging.INFO)
    compiler_log.addHandler(_JobLog(folder))
    folder.result.write_text(attempt(folder).model_dump_json(), encoding="utf-8")


if __name__ == "__main__":
    preload()
    serve(do_job)
