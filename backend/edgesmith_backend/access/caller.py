"""The user behind a request, and their rights in projects."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException
from sqlalchemy import ColumnElement, Select, SQLColumnExpression, bindparam, select, true
from sqlalchemy.orm import Session

from edgesmith_backend.tables import Entity, Job, Member, Project, Role
from edgesmith_backend.tables.hints import Unindexed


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

    def roles(self, session: Session, project_ids: Sequence[str]) -> dict[str, Role]:
        """By project, for those of them that the caller may see."""
        if self.admin:
            return dict.fromkeys(project_ids, Role.editor)
        own = select(Member.project_id, Member.role).where(Member.user_id == self.user_id)
        return {project: role for project, role in session.execute(own) if project in project_ids}

    def can_see(self, project_id: SQLColumnExpression[str]) -> ColumnElement[bool]:
        if self.admin:
            return true()
        return Unindexed(project_id).in_(select(Member.project_id).where(Member.user_id == self.user_id))

    def require(self, session: Session, table: type[Entity], row_id: str, needed: Role) -> str:
        """Returns the row's project.

        Raises 403 if a viewer would edit, and 404 for a non-member, who must not learn that the id exists.
        """
        named = {"id": row_id, "user": self.user_id}
        found = (
            session.connection().execute(_project_and_role(table), named).first() if is_id(row_id) else None
        )
        role = found and (Role.editor if self.admin else found.role)
        if found is None or role is None:
            raise not_found(table, row_id)
        if needed == Role.editor and role != Role.editor:
            raise HTTPException(
                403, "You are a viewer in this project. Ask one of its editors for that role."
            )
        return str(found.project_id)

    def require_admin(self) -> None:
        if not self.admin:
            raise HTTPException(403, "Only an administrator may do this.")


@functools.cache
def _project_and_role(table: type[Entity]) -> Select[Any, Any]:
    """Built once: nearly every request runs it, and building a query takes longer than running it."""
    rows = (Job if issubclass(table, Job) else table).__table__
    project = rows.c.id if table is Project else rows.c.project_id
    membership = (Member.project_id == project) & (Member.user_id == bindparam("user"))
    query = select(project.label("project_id"), Member.role).outerjoin_from(rows, Member, membership)
    if kind := table.__mapper__.polymorphic_identity:
        query = query.where(rows.c.kind == kind)
    return query.where(rows.c.id == bindparam("id"))
