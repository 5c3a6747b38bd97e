"""Jobs: rows that a worker completes. Models, data sets, builds and runs are all jobs."""

import enum
from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Enum,
    ForeignKey,
    Index,
    Integer,
    String,
    Table,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from edgesmith.options import ImportOptions
from edgesmith_backend.tables.base import DIGEST, ID, Base, Entity, now
from edgesmith_backend.tables.hints import Unindexed


class Status(enum.StrEnum):
    queued = "queued"
    running = "running"
    succeeded = "succeeded"
    failed = "failed"
    cancelled = "cancelled"


UNFINISHED = (Status.queued, Status.running)
# The queue of the jobs that need no target. Every other queue is a target's or a device's.
GENERAL = "general"


dependencies = Table(
    "dependencies",
    Base.metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("needs_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, index=True),
)


class Job(Entity):
    """Only `edgesmith_backend.jobs` changes a job's state, and only by conditional updates."""

    __tablename__ = "jobs"
    __table_args__: Any = (
        Index("ix_jobs_listing", "kind", "created_at", "id", "project_id", "status"),
        Index(None, "project_id", "kind", "created_at"),
    )
    __mapper_args__: ClassVar = {"polymorphic_on": "kind"}  # type: ignore[misc]

    noun = "job"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    kind: Mapped[str] = mapped_column(String(16))
    status: Mapped[Status] = mapped_column(
        Enum(Status, native_enum=False, length=16), default=Status.queued, index=True
    )
    queue: Mapped[str] = mapped_column(default=GENERAL)
    stage: Mapped[str] = mapped_column(default="")
    error: Mapped[str | None]
    error_details: Mapped[dict[str, Any] | None]
    summary: Mapped[dict[str, Any] | None]
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)

    cancel_requested: Mapped[bool] = mapped_column(default=False)
    attempts: Mapped[int] = mapped_column(default=0)
    # New at each claim, so that a worker whose lease has expired can no longer write.
    lease: Mapped[str | None] = mapped_column(ID)

    # When anything that a user sees last changed. Event streams follow it.
    changed_at: Mapped[datetime] = mapped_column(default=now, index=True)
    sent_at: Mapped[datetime | None]
    started_at: Mapped[datetime | None]
    heartbeat_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    needs: Mapped[list["Job"]] = relationship(
        secondary=dependencies,
        primaryjoin=lambda: Job.id == dependencies.c.job_id,
        secondaryjoin=lambda: Job.id == dependencies.c.needs_id,
    )

    @classmethod
    def has_status(cls, *wanted: Status) -> ColumnElement[bool]:
        """Most jobs succeed, so the index helps only to find the others."""
        return (Unindexed(cls.status) if Status.succeeded in wanted else cls.status).in_(wanted)


class LogLine(Base):
    __tablename__ = "log_lines"

    number: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    text: Mapped[str]


def _job_id() -> Mapped[str]:
    return mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def _dataset_id() -> Mapped[str | None]:
    """A reference that is cleared when the data set is deleted, so that finished jobs remain."""
    return mapped_column(ForeignKey("datasets.id", ondelete="SET NULL"), index=True)


class Upload:
    """The columns of an uploaded file, with the options for reading it."""

    name: Mapped[str]
    title: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str] = mapped_column(DIGEST)
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Model(Upload, Job):
    __tablename__ = "models"
    __mapper_args__: ClassVar = {"polymorphic_identity": "model"}  # type: ignore[misc]
    __table_args__ = (UniqueConstraint("series_id", "version"),)
    noun = "model"

    id: Mapped[str] = _job_id()
    # All versions of a model have the same series id and title.
    series_id: Mapped[str] = mapped_column(ID)
    version: Mapped[int]
    # The highest number that any version has had. All versions hold it, so it outlives the deletion of any.
    last_version: Mapped[int] = mapped_column(default=1)
    # Its options came from an earlier version, and so may name what this one lacks.
    inherits: Mapped[bool] = mapped_column(default=False)
    note: Mapped[str] = mapped_column(default="")
    graphs_blob: Mapped[str | None] = mapped_column(DIGEST)
    file_graph_blob: Mapped[str | None] = mapped_column(DIGEST)


class FromModel:
    """A job that imports the model's file itself, with the options that it was created with."""

    options: Mapped[dict[str, Any]]

    @property
    def import_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in ImportOptions.model_fields}

    def matches(self, model: Model) -> bool:
        """Whether its import options, such as shapes and outputs, are those that the model has now."""
        return self.import_options == model.options


class Conversion(Job):
    __tablename__ = "conversions"
    __mapper_args__: ClassVar = {"polymorphic_identity": "conversion"}  # type: ignore[misc]
    noun = "conversion"

    id: Mapped[str] = _job_id()
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    format: Mapped[str]
    options: Mapped[dict[str, Any]]
    file_blob: Mapped[str | None] = mapped_column(DIGEST)


class Dataset(Upload, Job):
    __tablename__ = "datasets"
    __mapper_args__: ClassVar = {"polymorphic_identity": "dataset"}  # type: ignore[misc]
    noun = "data set"

    id: Mapped[str] = _job_id()


class Build(FromModel, Job):
    __tablename__ = "builds"
    noun = "build"

    id: Mapped[str] = _job_id()
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    target: Mapped[str]
    calibration_id: Mapped[str | None] = _dataset_id()
    validation_id: Mapped[str | None] = _dataset_id()
    calibration_name: Mapped[str | None]
    validation_name: Mapped[str | None]
    label: Mapped[str | None] = mapped_column(index=True)
    machine_version: Mapped[int | None]  # of the saved machine that its options hold a copy of
    fresh: Mapped[bool] = mapped_column(default=False)
    # A hash of all that decides the bundle. The worker sets it, since only it knows its processor and toolchain.
    fingerprint: Mapped[str | None] = mapped_column(DIGEST, index=True)
    reused_from: Mapped[str | None] = mapped_column(ID)
    bundle_blob: Mapped[str | None] = mapped_column(DIGEST)
    source_map_blob: Mapped[str | None] = mapped_column(DIGEST)
    # Of a decoder: its compiled network, so that a generation need only link it.
    objects_blob: Mapped[str | None] = mapped_column(DIGEST)

    __mapper_args__: ClassVar = {"polymorphic_identity": "build"}  # type: ignore[misc]


class Run(Job):
    __tablename__ = "runs"
    __mapper_args__: ClassVar = {"polymorphic_identity": "run"}  # type: ignore[misc]
    noun = "run"

    id: Mapped[str] = _job_id()
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id"), index=True)
    build: Mapped[Build] = relationship(foreign_keys=[build_id])
    dataset_id: Mapped[str | None] = _dataset_id()
    dataset_name: Mapped[str | None]
    data_options: Mapped[dict[str, Any]]
    metric: Mapped[str | None]
    repeat: Mapped[int | None]
    device: Mapped[str | None]  # a name, which outlives the offer of that device
    inputs_blob: Mapped[str | None] = mapped_column(DIGEST)
    outputs_blob: Mapped[str | None] = mapped_column(DIGEST)
    log_blob: Mapped[str | None] = mapped_column(DIGEST)
    # A user chose this run to supply its build's accuracy. At most one run of a build is picked.
    picked: Mapped[bool] = mapped_column(default=False)

    @property
    def imported(self) -> bool:
        return self.log_blob is not None


class Trial(Upload, Job):
    """One uploaded sample, given to a bundle and to the model that it came from."""

    __tablename__ = "trials"
    __mapper_args__: ClassVar = {"polymorphic_identity": "trial"}  # type: ignore[misc]
    noun = "trial"

    id: Mapped[str] = _job_id()
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id"), index=True)


class Package(Job):
    """A build's bundle in the layout of another build system."""

    __tablename__ = "packages"
    __mapper_args__: ClassVar = {"polymorphic_identity": "package"}  # type: ignore[misc]
    noun = "package"

    id: Mapped[str] = _job_id()
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id"), index=True)
    ecosystem: Mapped[str]
    version: Mapped[str]
    file_blob: Mapped[str | None] = mapped_column(DIGEST)


class Synthesis(Job):
    """The processor of a build, mapped to an FPGA."""

    __tablename__ = "syntheses"
    __mapper_args__: ClassVar = {"polymorphic_identity": "synthesis"}  # type: ignore[misc]
    noun = "synthesis"

    id: Mapped[str] = _job_id()
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id"), index=True)
    request: Mapped[dict[str, Any]]


class Generation(Job):
    """A decoder's answer to a prompt or a recording."""

    __tablename__ = "generations"
    __mapper_args__: ClassVar = {"polymorphic_identity": "generation"}  # type: ignore[misc]
    noun = "generation"

    id: Mapped[str] = _job_id()
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id"), index=True)
    request: Mapped[dict[str, Any]]
    audio_name: Mapped[str | None]
    audio_blob: Mapped[str | None] = mapped_column(DIGEST)

    @property
    def output(self) -> dict[str, Any] | None:
        return self.summary


class Study(FromModel, Job):
    """An analysis of a model whose only result is a report."""

    __tablename__ = "studies"
    __mapper_args__: ClassVar = {"polymorphic_abstract": True}  # type: ignore[misc]

    id: Mapped[str] = _job_id()
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)
    model: Mapped[Model] = relationship(foreign_keys=[model_id])
    request: Mapped[dict[str, Any]]
    fingerprint: Mapped[str | None] = mapped_column(DIGEST)

    @property
    def current(self) -> bool:
        return self.matches(self.model)


class Support(Study):
    __mapper_args__: ClassVar = {"polymorphic_identity": "support"}  # type: ignore[misc]
    noun = "support table"


class Sweep(Study):
    __mapper_args__: ClassVar = {"polymorphic_identity": "sweep"}  # type: ignore[misc]
    noun = "sweep"


class Fit(Study):
    __mapper_args__: ClassVar = {"polymorphic_identity": "fit"}  # type: ignore[misc]
    noun = "search"


class Comparison(Entity):
    """Builds and runs of one model that were requested together. It is not a job itself."""

    __tablename__ = "comparisons"
    noun = "comparison"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), index=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    model: Mapped[Model] = relationship(lazy="selectin")
    entries: Mapped[list["ComparisonEntry"]] = relationship(
        order_by="ComparisonEntry.position",
        cascade="all, delete-orphan",
        passive_deletes=True,
        lazy="selectin",
    )


class ComparisonEntry(Base):
    __tablename__ = "comparison_entries"

    comparison_id: Mapped[str] = mapped_column(
        ForeignKey("comparisons.id", ondelete="CASCADE"), primary_key=True
    )
    position: Mapped[int] = mapped_column(primary_key=True)
    build_id: Mapped[str] = mapped_column(ForeignKey("builds.id", ondelete="CASCADE"), index=True)
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    build: Mapped[Build] = relationship(foreign_keys=[build_id], lazy="selectin")
    run: Mapped[Run | None] = relationship(foreign_keys=[run_id], lazy="selectin")
