"""What a worker and a child exchange, as JSON files in the job's folder: a task to call, and its result."""

import errno
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self

from pydantic import BaseModel, ImportString, validate_call

from edgesmith_workers.job_folder import JobFolder

Arguments = ParamSpec("Arguments")


class Result(BaseModel):
    error: str | None = None
    error_details: dict[str, Any] | None = None
    report: dict[str, Any] | None = None
    summary: dict[str, Any] | None = None
    options: dict[str, Any] | None = None  # those that the task used, to replace the job's


def failure(message: str, code: str, **details: object) -> Result:
    return Result(error=message, error_details={"code": code, **details})


def describe_fault(error: Exception) -> Result:
    """The result for an unexpected error. It hides the details, which are for the server's log."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return failure(os.strerror(errno.ENOSPC), "disk_full")
    message = f"Edgesmith had an internal fault ({type(error).__name__}). The server's log has the details."
    return failure(message, "internal")


class TaskMessage(BaseModel):
    """A function of `tasks/`, stored by its import path, and the arguments that follow its job folder."""

    task: ImportString[Callable[..., Result]]
    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    @classmethod
    def of(
        cls,
        task: Callable[Concatenate[JobFolder, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Self:
        """Use this and not the constructor, so that mypy checks the arguments against the task's signature."""
        return cls(task=task, positional=args, keywords=kwargs)

    def run(self, folder: JobFolder) -> Result:
        """Calls the task. Its annotations restore the types that JSON lacks, such as paths."""
        return validate_call(self.task)(folder, *self.positional, **self.keywords)
