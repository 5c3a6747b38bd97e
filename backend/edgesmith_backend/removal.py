"""Deletes rows with all that depends on them. A worker that has one of the jobs stops at its next heartbeat."""

from typing import Any

from sqlalchemy import Select, delete, exists, select
from sqlalchemy.orm import Session, aliased

from edgesmith_backend.tables import (
    UNFINISHED,
    Build,
    Comparison,
    ComparisonEntry,
    Conversion,
    Dataset,
    Generation,
    Job,
    Model,
    Package,
    Project,
    Run,
    Study,
    Synthesis,
    Trial,
    dependencies,
)

Ids = Select[Any] | list[str]


def remove_jobs(session: Session, ids: Ids) -> None:
    session.connection().execute(delete(Job).where(Job.id.in_(ids)))


def _ids(table: type[Job], column: str, values: Ids) -> Select[Any]:
    """Queries only the subclass's table, so that a delete from `jobs` does not read the table that it changes."""
    own = table.__table__.c
    return select(own.id).where(own[column].in_(values))


def remove_builds(session: Session, builds: Ids) -> None:
    """A comparison goes with its last build."""
    listing = select(ComparisonEntry.comparison_id).where(ComparisonEntry.build_id.in_(builds))
    listed_in = set(session.scalars(listing))
    for table in (Run, Trial, Package, Synthesis, Generation):
        remove_jobs(session, _ids(table, "build_id", builds))
    remove_jobs(session, builds)
    session.connection().execute(
        delete(Comparison).where(Comparison.id.in_(listed_in), ~Comparison.entries.any())
    )


def remove_models(session: Session, models: list[str]) -> None:
    remove_builds(session, _ids(Build, "model_id", models))
    for table in (Conversion, Study):
        remove_jobs(session, _ids(table, "model_id", models))
    remove_jobs(session, models)


def remove_dataset(session: Session, dataset_id: str) -> bool:
    """False if an unfinished job needs it."""
    user = aliased(Job)
    needed = exists().where(
        dependencies.c.needs_id == dataset_id, dependencies.c.job_id == user.id, user.status.in_(UNFINISHED)
    )
    # One statement, so that a job that is submitted meanwhile cannot lose its data.
    return session.connection().execute(delete(Job).where(Job.id == dataset_id, ~needed)).rowcount > 0


def remove_project(session: Session, project_id: str) -> None:
    for model in session.scalars(select(Model.id).where(Model.project_id == project_id)).all():
        remove_models(session, [model])
    remove_jobs(session, list(session.scalars(select(Dataset.id).where(Dataset.project_id == project_id))))
    session.connection().execute(delete(Project).where(Project.id == project_id))
