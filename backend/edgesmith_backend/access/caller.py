"""The user behind a request, and their rights in projects."""

import functools
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException
from sqlalchemy import ColumnElement, Select, SQLColumnExpression, bindparam, select, true
from sqlalchemy.orm import Session

from edgesmith_backend.tables import Entity, Job, Member, Project, Role

# Built once, as is `_project_of`: nearly every request runs them.
_ROLE = select(Member.role).where(
    Member.project_id == bindparam("project"), Member.user_id == bindparam("user")
)


def not_found(table: type[Entity], row_id: str) -> HTTPException:
    return HTTPException(404, f'There is no {table.noun} with the id "{row_id}".')


def is_id(text: str) -> bool:
    return text.isascii() and text.isalnum()


@dataclass(frozen=True)
class Caller:
    user_id: str
    name: str
    admin: bool
    token_id: str

    def role(self, session: Session, project_id: str) -> Role | None:
        if self.admin:
            return Role.editor
        return session.connection().scalar(_ROLE, {"project": project_id, "user": self.user_id})

    def can_see(self, project_id: SQLColumnExpression[str]) -> ColumnElement[bool]:
        if self.admin:
            return true()
        return project_id.in_(select(Member.project_id).where(Member.user_id == self.user_id))

    def require(self, session: Session, table: type[Entity], row_id: str, needed: Role) -> str:
        """Returns the row's project.

        Raises 403 if a viewer would edit, and 404 for a non-member, who must not learn that the id exists.
        """
        project_id = (
            session.connection().scalar(_project_of(table), {"id": row_id}) if is_id(row_id) else None
        )
        role = self.role(session, project_id) if project_id else None
        if role is None:
            raise not_found(table, row_id)
        if needed == Role.editor and role != Role.editor:
            raise HTTPException(
                403, "You are a viewer in this project. Ask one of its editors for that role."
            )
        return str(project_id)

    def require_admin(self) -> None:
        if not self.admin:
            raise HTTPException(403, "Only an administrator may do this.")


@functools.cache
def _project_of(table: type[Entity]) -> Select[Any]:
    if table is Project:
        return select(Project.id).where(Project.id == bindparam("id"))
    if not issubclass(table, Job):
        return select(table.__table__.c.project_id).where(table.id == bindparam("id"))
    query = select(Job.project_id).where(Job.id == bindparam("id"))
    return query if table is Job else query.where(Job.kind == table.__mapper__.polymorphic_identity)
