"""A bundle's program on a device: sent once, checked against the interpreter, and then given any number of jobs."""

import contextlib
import warnings
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edgesmith.bundle.output_check import check_outputs
from edgesmith.bundle.sample_check import SampleCheck
from edgesmith.devices import DeviceChoice, using
from edgesmith.errors import DataError, OutputWarning
from edgesmith.report.device import DeviceInfo, OutputCheck
from edgesmith.runtime.protocol import Job
from edgesmith.targets import get_target
from edgesmith.targets.base import Build, Execution


class Deployment:
    info: DeviceInfo
    check: OutputCheck | None  # the latest; None if the bundle has no test vectors

    def __init__(self, build: Build, choice: DeviceChoice, model_places: Sequence[Path]) -> None:
        self._build, self.choice, self._stack = build, choice, contextlib.ExitStack()
        self._samples = SampleCheck(build, model_places)
        self._is_installed = False
        weakref.finalize(self, self._stack.close)
        self._install()

    def run(self, job: Job) -> Execution:
        """Checks each timed job, and the first other one. After a fault, it installs the program again."""
        if not self._is_installed:
            self._install()
        with self._closing_on_fault():
            execution = self._run(job)
        if self._vector_check and (execution.report or not self._has_run_untimed):
            self._has_run_untimed |= not execution.report
            self._record(self._samples.added_to(self._vector_check, job, execution.outputs))
        if timing := execution.report:
            return replace(execution, report=timing.model_copy(update={"on": self.info, "check": self.check}))
        return execution

    def close(self) -> None:
        self._is_installed = False
        self._stack.close()

    def _install(self) -> None:
        target = get_target(self._build.report.target)
        target.require_device_support()
        with self._closing_on_fault():
            device = self._stack.enter_context(using(self.choice))
            target.require_device_support(device)
            self._run = self._stack.enter_context(target.deploy(self._build, device))
            self.info, self._vector_check = device.info, check_outputs(self._build, self._run)
        self._is_installed = True
        self.check, self._has_run_untimed = None, False
        self._record(self._vector_check)

    def _record(self, check: OutputCheck | None) -> None:
        was_wrong, self.check = self.check and self.check.verdict == "wrong", check
        if check and check.verdict == "wrong" and not was_wrong:
            warnings.warn(f"{self.info.name}: {check.message}", OutputWarning, stacklevel=5)

    @contextlib.contextmanager
    def _closing_on_fault(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, DataError):
                self.close()
            raise
