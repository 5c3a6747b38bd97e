"""Records what a request edits or deletes, and finds the changes that an event stream's caller may see."""

from datetime import datetime

from fastapi import Request
from sqlalchemy import event, select
from sqlalchemy.orm import Session

from edgesmith_backend.access.caller import Caller
from edgesmith_backend.tables import Change, Job, Member


def record_on_commit(session: Session, request: Request) -> None:
    """Adds a change to the request's transaction, so that no route has to. Its subject is the path's last id."""
    ids = [(name, value) for name, value in request.path_params.items() if name.endswith("_id")]
    if request.method == "GET" or not ids:
        return
    parameter, subject_id = ids[-1]
    project_id = getattr(request.state, "project_id", None)
    change = {
        "kind": parameter.removesuffix("_id"),
        "subject_id": subject_id,
        "deleted": request.method == "DELETE" and ids[-1] == [*request.path_params.items()][-1],
        "project_id": project_id,
        "user_id": None if project_id else request.path_params.get("user_id", request.state.caller.user_id),
    }

    @event.listens_for(session, "before_commit")
    def record(_session: Session) -> None:
        # A new job has an event of its own.
        if not any(isinstance(row, Job) for row in session.new):
            session.add(Change(**change))


class ChangeFeed:
    """Gives each change once. A member still hears of the change that takes their project from them."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._projects: set[str] | None = None

    def since(self, session: Session, caller: Caller, moment: datetime) -> list[Change]:
        recent = session.scalars(
            select(Change).where(Change.created_at > moment).order_by(Change.created_at)
        ).all()
        unseen = [change for change in recent if change.id not in self._seen]
        self._seen = {change.id for change in recent}
        if not unseen and self._projects is not None:
            return []
        earlier = self._projects or set()
        self._projects = set(
            session.scalars(select(Member.project_id).where(Member.user_id == caller.user_id))
        )
        audible = earlier | self._projects
        return [
            change
            for change in unseen
            if caller.admin or change.user_id == caller.user_id or change.project_id in audible
        ]
