"""Copies a job's input files into its folder, and stores its output files as blobs."""

import json
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from edgesmith_backend.blobs import BlobStore
from edgesmith_backend.tables import Build, Dataset, Job, Model, OfferedDevice, Status, Trial
from edgesmith_workers.job_folder import JobFolder, open_written
from edgesmith_workers.worker.warming import WarmUp, nearest_preset


class DependencyError(Exception):
    """Something that the job needs has failed, or was cancelled or deleted. The message is for the user."""


def require_dependencies(job: Job) -> None:
    for needed in job.needs:
        if needed.status == Status.cancelled:
            raise DependencyError(f"The {needed.noun} that this {job.noun} needs was cancelled.")
        if needed.status != Status.succeeded:
            raise DependencyError(f"The {needed.noun} that this {job.noun} needs failed: {needed.error}")


class Staging:
    """The files of one attempt at a job. Inputs are copies, so that a child cannot damage a stored blob."""

    def __init__(self, job: Job, session: Session, blobs: BlobStore, folder: JobFolder) -> None:
        self.session = session
        self.warm_presets: set[WarmUp] = set()
        self._job, self._blobs, self._folder = job, blobs, folder
        self._outputs: dict[str, Path] = {}
        self._by_products: dict[str, Path] = {}

    def blob(self, digest: str, name: str) -> Path:
        return self._blobs.fetch(digest, self._folder.root / name)

    def upload(self, upload: Model | Dataset | Trial) -> Path:
        return self.uploaded_file(upload.id, upload.name, upload.sha256)

    def uploaded_file(self, job_id: str, name: str, digest: str) -> Path:
        path = self._folder.uploads / job_id / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return self._blobs.fetch(digest, path)

    def model(self, model_id: str) -> Path:
        return self.upload(self.session.get_one(Model, model_id))

    def bundle(self, build: Build) -> Path:
        assert build.bundle_blob is not None, "a build that has succeeded has a bundle"
        return self.blob(build.bundle_blob, "bundle.zip")

    def dataset(self, dataset_id: str | None, name: str | None = None) -> Path | None:
        """None if the job has no such data set. A name without an id means that it was deleted before a retry."""
        if dataset_id and (dataset := self.session.get(Dataset, dataset_id)):
            return self.upload(dataset)
        if dataset_id or name:
            noun = self._job.noun
            raise DependencyError(
                f"A data set that this {noun} needs was deleted. Upload it again, and make a new {noun}."
            )
        return None

    def output(self, column: str, name: str) -> Path:
        """A file for the task to write. Its digest goes in this column of the job's row."""
        self._outputs[column] = self._folder.root / name
        return self._outputs[column]

    def by_product(self, column: str, name: str) -> Path:
        """An output that the task may leave out, and that is kept even if the task fails."""
        self._by_products[column] = self._folder.root / name
        return self._by_products[column]

    def warm_cache_for(self, options: dict[str, Any], target: str | None = None) -> None:
        """For a job that runs generated code, and so links the shared libraries. Compiling alone links nothing."""
        target = target or self._job.queue
        self.warm_presets.add(WarmUp(target, nearest_preset(target, options.get("hardware"))))

    def use_device(self, name: str, build: Build) -> None:
        """Its programs link other libraries than this machine's. A retry may come after the project has lost it."""
        device = self.session.get_one(OfferedDevice, name)
        if not device.is_open_to(self._job.project_id):
            raise DependencyError(f'The device "{name}" is no longer open to this project.')
        if device.info:
            preset = nearest_preset(build.target, build.options.get("hardware"))
            self.warm_presets.add(WarmUp(build.target, preset, json.dumps(device.info, sort_keys=True)))

    def warm_cache_for_synthesis(self) -> None:
        """Its tools are WebAssembly, which takes a minute to compile."""
        target = self._job.queue
        self.warm_presets.add(WarmUp(target, nearest_preset(target, None), synthesis=True))

    def store_outputs(self, succeeded: bool) -> dict[str, str]:
        """Returns each output's digest, by column."""
        digests = {}
        written = {column: path for column, path in self._by_products.items() if path.exists()}
        for column, path in (written | self._outputs if succeeded else written).items():
            with open_written(path) as file:
                digests[column] = self._blobs.put(file).digest
        return digests
