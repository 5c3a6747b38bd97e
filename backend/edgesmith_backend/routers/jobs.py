"""Routes common to every kind of job: status, log, cancel, retry and delete."""

from typing import Annotated

from fastapi import HTTPException, Query
from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.removal import remove_builds, remove_jobs, remove_models
from edgesmith_backend.routers.common import ListingDep, ServicesDep, SessionDep, find
from edgesmith_backend.routers.datasets import delete_dataset
from edgesmith_backend.schemas.common import JobItem, JobPage, LogItem
from edgesmith_backend.tables import Build, Dataset, Job, LogLine, Model, Study

LOG_PAGE = 1000

router = guarded_router("jobs")


def log_after(session: Session, job_id: str, number: int) -> list[LogItem]:
    later = select(LogLine).where(LogLine.job_id == job_id, LogLine.number > number)
    return [
        LogItem.model_validate(line)
        for line in session.scalars(later.order_by(LogLine.number).limit(LOG_PAGE))
    ]


@router.get("/jobs")
def list_jobs(listing: ListingDep) -> JobPage:
    return JobPage.model_validate(listing.jobs(Job))


@router.get("/jobs/{job_id}")
def get_job(session: SessionDep, job_id: str) -> JobItem:
    """A job of any kind, without its report: the cheap way to ask for a status."""
    return JobItem.model_validate(find(session, Job, job_id))


@router.get("/jobs/{job_id}/log")
def get_job_log(
    session: SessionDep, job_id: str, after: Annotated[int, Query(ge=0, lt=1 << 53)] = 0
) -> list[LogItem]:
    """Up to 1,000 lines, oldest first, from the one whose number follows `after`."""
    return log_after(session, job_id, after)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(services: ServicesDep, session: SessionDep, job_id: str) -> JobItem:
    """A running job ends a moment later; one that has ended is unchanged."""
    services.jobs.cancel(job_id)
    return get_job(session, job_id)


@router.post("/jobs/{job_id}/retry")
def retry_job(
    services: ServicesDep, session: SessionDep, job_id: str, model_options: bool = False
) -> JobItem:
    """Queues a failed or cancelled job again, with its unmet needs and the jobs that failed for lack of it.

    With `model_options`, the import options that its model has now replace its own.
    """
    columns = {}
    if model_options:
        job = find(session, Job, job_id)
        if not isinstance(job, Build | Study):
            raise HTTPException(
                422, f"A {job.noun} takes no options from its model. Leave out model_options."
            )
        own = {name: value for name, value in job.options.items() if name not in job.import_options}
        columns = {"options": own | find(session, Model, job.model_id).options, "fingerprint": None}
    if not services.jobs.retry(job_id, **columns):
        raise HTTPException(409, "Only a job that has failed or was cancelled can be tried again.")
    return get_job(session, job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(session: SessionDep, job_id: str) -> None:
    """Deletes a job of any kind, with all that was made from it."""
    match find(session, Job, job_id):
        case Model():
            remove_models(session, [job_id])
        case Build():
            remove_builds(session, [job_id])
        case Dataset():
            delete_dataset(session, job_id)
        case _:
            remove_jobs(session, [job_id])
    session.commit()
