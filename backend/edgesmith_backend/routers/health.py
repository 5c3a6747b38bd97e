"""Whether the server is ready. It needs no token."""

from importlib.metadata import version

from fastapi import APIRouter, HTTPException
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from edgesmith_backend.routers.common import SessionDep
from edgesmith_backend.schemas.common import Health
from edgesmith_backend.tables import Job

router = APIRouter(tags=["health"])


@router.get("/health")
def get_health(session: SessionDep) -> Health:
    """200 when the server can take jobs."""
    try:
        session.execute(select(Job.id).limit(1))
    except SQLAlchemyError as error:
        raise HTTPException(503, "The database does not answer.") from error
    return Health(version=version("edgesmith"))
