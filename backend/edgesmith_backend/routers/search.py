"""One search over all that the caller may see."""

from typing import Annotated, Any

from fastapi import Query
from sqlalchemy import ColumnElement, select

from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.routers.common import CallerDep, SessionDep, containing
from edgesmith_backend.routers.models import is_latest
from edgesmith_backend.schemas.common import ONE_LINE
from edgesmith_backend.schemas.studio import Hit
from edgesmith_backend.tables import Build, Dataset, Entity, Model, Project

HITS_PER_KIND = 10

router = guarded_router("search")


@router.get("/search")
def search(
    session: SessionDep, caller: CallerDep, q: Annotated[str, Query(max_length=200, pattern=ONE_LINE)]
) -> list[Hit]:
    """The newest projects, models, data sets and labelled builds whose names hold every word."""

    def newest(table: type[Entity], *filters: ColumnElement[bool]) -> Any:
        return session.scalars(
            select(table).where(*filters).order_by(table.created_at.desc()).limit(HITS_PER_KIND)
        )

    projects = newest(Project, caller.can_see(Project.id), *containing(q, Project.name, Project.description))
    hits = [
        Hit(kind="project", id=p.id, title=p.name, detail=p.description, project_id=p.id) for p in projects
    ]
    models = newest(
        Model,
        caller.can_see(Model.project_id),
        is_latest(),
        *containing(q, Model.title, Model.name, Model.note),
    )
    hits += [
        Hit(
            kind="model",
            id=m.id,
            title=m.title,
            detail=f"Version {m.version}",
            project_id=m.project_id,
            model_id=m.id,
        )
        for m in models
    ]
    datasets = newest(
        Dataset, caller.can_see(Dataset.project_id), *containing(q, Dataset.title, Dataset.name)
    )
    hits += [
        Hit(kind="dataset", id=d.id, title=d.title, detail=d.name, project_id=d.project_id) for d in datasets
    ]
    builds = newest(
        Build,
        caller.can_see(Build.project_id),
        Build.label.is_not(None),
        *containing(q, Build.label, Build.target),
    )
    return hits + [
        Hit(
            kind="build",
            id=b.id,
            title=b.label,
            detail=b.target,
            project_id=b.project_id,
            model_id=b.model_id,
        )
        for b in builds
    ]
