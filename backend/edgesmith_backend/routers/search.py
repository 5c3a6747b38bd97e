"""One search over all that the caller may see."""

from typing import Annotated, Any, get_args

from fastapi import Query, Response
from sqlalchemy import ColumnElement, Select, String, case, cast, func, literal, null, select, union_all

from edgesmith_backend.access.caller import Caller
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.routers.common import CallerDep, Limit, Offset, SessionDep, Text, containing, equal
from edgesmith_backend.routers.models import is_latest
from edgesmith_backend.schemas.common import ONE_LINE
from edgesmith_backend.schemas.studio import Hit, HitKind
from edgesmith_backend.tables import Build, Dataset, Entity, Model, Project

TOTAL_HEADER = "X-Total-Count"
_TOTAL = {TOTAL_HEADER: {"description": "How many hits there are in all.", "schema": {"type": "integer"}}}

router = guarded_router("search")


@router.get("/search", responses={200: {"headers": _TOTAL}})
def search(
    session: SessionDep,
    caller: CallerDep,
    response: Response,
    q: Annotated[str, Query(max_length=200, pattern=ONE_LINE)],
    kind: HitKind | None = None,
    project_id: Text = None,
    limit: Limit = 200,
    offset: Offset = 0,
) -> list[Hit]:
    """The projects, models, data sets and labelled builds whose names hold every word, the nearest name first."""
    found = union_all(*_matches(caller, q)).subquery()
    wanted = equal((found.c.kind, kind), (found.c.project_id, project_id))
    by_kind = case({name: at for at, name in enumerate(get_args(HitKind))}, value=found.c.kind)
    order = _distance(found.c.title, q), by_kind, found.c.created_at.desc(), found.c.id
    page = select(found).where(*wanted).order_by(*order).limit(limit).offset(offset)
    response.headers[TOTAL_HEADER] = str(
        session.scalar(select(func.count()).select_from(found).where(*wanted))
    )
    return [Hit.model_validate(row) for row in session.execute(page)]


def _distance(title: ColumnElement[str], q: str) -> ColumnElement[int]:
    """0 for what was typed, 1 for that with a file's suffix, 2 for a longer name that starts with it, else 3."""
    name, typed = func.lower(title), q.strip().lower()
    return case(
        (name == typed, 0),
        (name.startswith(f"{typed}.", autoescape=True), 1),
        (name.startswith(typed, autoescape=True), 2),
        else_=3,
    )


def _matches(caller: Caller, q: str) -> list[Select[Any]]:
    def hits(table: type[Entity], title: Any, detail: Any, project_id: Any, model_id: Any) -> Select[Any]:
        named = {"title": title, "detail": detail, "project_id": project_id, "model_id": model_id}
        return (
            select(literal(table.__name__.lower()).label("kind"), table.id.label("id"), table.created_at)
            .add_columns(*(column.label(name) for name, column in named.items()))
            .where(caller.can_see(project_id))
        )

    # Each kind and the range of labels select an index. Without them, SQLite reads every job.
    no_model = cast(null(), String)
    version = literal("Version ") + cast(Model.version, String)
    return [
        hits(Project, Project.name, Project.description, Project.id, no_model).where(
            *containing(q, Project.name, Project.description)
        ),
        hits(Model, Model.title, version, Model.project_id, Model.id).where(
            Model.kind == "model", is_latest(), *containing(q, Model.title, Model.name, Model.note)
        ),
        hits(Dataset, Dataset.title, Dataset.name, Dataset.project_id, no_model).where(
            Dataset.kind == "dataset", *containing(q, Dataset.title, Dataset.name)
        ),
        hits(Build, Build.label, Build.target, Build.project_id, Build.model_id).where(
            Build.label > "", *containing(q, Build.label, Build.target)
        ),
    ]
