"""Projects and their members. Editors manage both."""

from collections.abc import Sequence

from fastapi import HTTPException
from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith_backend.access.caller import Caller
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.removal import remove_project
from edgesmith_backend.routers.common import CallerDep, PagingDep, SessionDep, Text, containing, find
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.people import (
    MemberItem,
    MemberRequest,
    NewMember,
    ProjectChange,
    ProjectItem,
    ProjectPage,
    ProjectRequest,
    fold_name,
)
from edgesmith_backend.tables import Member, Project, Role, User

router = guarded_router("projects")


def _items(session: Session, caller: Caller, projects: Sequence[Project]) -> list[ProjectItem]:
    roles = caller.roles(session, [project.id for project in projects])
    return [
        ProjectItem(
            id=project.id,
            name=project.name,
            description=project.description,
            role=roles.get(project.id, Role.viewer),
            created_at=project.created_at,
        )
        for project in projects
    ]


def _item(session: Session, caller: Caller, project: Project) -> ProjectItem:
    return _items(session, caller, [project])[0]


@router.post("/projects", status_code=201)
def create_project(
    session: SessionDep, caller: CallerDep, writer: WriterDep, body: ProjectRequest
) -> ProjectItem:
    """The caller becomes its editor."""
    project = Project(**body.model_dump(), members=[Member(user_id=caller.user_id, role=Role.editor)])
    project = writer.store(project, body)
    # A repeated key gives the earlier project, which the caller may have left since.
    caller.require(session, Project, project.id, Role.viewer)
    return _item(session, caller, project)


@router.get("/projects")
def list_projects(session: SessionDep, caller: CallerDep, paging: PagingDep, q: Text = None) -> ProjectPage:
    page = paging.page(Project, caller.can_see(Project.id), *containing(q, Project.name, Project.description))
    return ProjectPage.model_validate(page | {"items": _items(session, caller, page["items"])})


@router.get("/projects/{project_id}")
def get_project(session: SessionDep, caller: CallerDep, project_id: str) -> ProjectItem:
    return _item(session, caller, find(session, Project, project_id))


@router.patch("/projects/{project_id}")
def change_project(
    session: SessionDep, caller: CallerDep, project_id: str, body: ProjectChange
) -> ProjectItem:
    project = find(session, Project, project_id)
    for name, value in body.model_dump(exclude_none=True).items():
        setattr(project, name, value)
    session.commit()
    return _item(session, caller, project)


@router.delete("/projects/{project_id}", status_code=204)
def delete_project(session: SessionDep, project_id: str) -> None:
    """Deletes the project with all that is in it, and stops its jobs."""
    remove_project(session, project_id)
    session.commit()


@router.get("/projects/{project_id}/members")
def list_members(session: SessionDep, project_id: str) -> list[MemberItem]:
    query = select(User.name, Member.role).join(Member).where(Member.project_id == project_id)
    return [MemberItem.model_validate(row) for row in session.execute(query.order_by(User.name))]


def _user(session: Session, name: str) -> User:
    user = session.scalar(select(User).where(User.name == fold_name(name))) if name.isprintable() else None
    if user is None:
        raise HTTPException(404, f'There is no user "{name}". An administrator can add one.')
    return user


def _commit_members(session: Session, caller: Caller, project_id: str) -> None:
    editors = select(Member.user_id).where(Member.project_id == project_id, Member.role == Role.editor)
    if not caller.admin and session.scalar(editors.limit(1)) is None:
        raise HTTPException(409, "That would leave the project with no editor. Add another first.")
    session.commit()


@router.post("/projects/{project_id}/members", status_code=201)
def add_member(session: SessionDep, project_id: str, body: NewMember) -> MemberItem:
    """Adds a user. It never changes the role of one who is a member already."""
    user = _user(session, body.name)
    member = session.get(Member, (project_id, user.id))
    if member is None:
        session.add(Member(project_id=project_id, user_id=user.id, role=body.role))
        session.commit()
    elif member.role != body.role:
        raise HTTPException(
            409, f'"{user.name}" is a member already, as {member.role}. Change their role if you mean to.'
        )
    return MemberItem(name=user.name, role=body.role)


@router.put("/projects/{project_id}/members/{name}")
def set_member(
    session: SessionDep, caller: CallerDep, project_id: str, name: str, body: MemberRequest
) -> MemberItem:
    """Adds a user, or changes their role."""
    user = _user(session, name)
    session.merge(Member(project_id=project_id, user_id=user.id, role=body.role))
    _commit_members(session, caller, project_id)
    return MemberItem(name=user.name, role=body.role)


@router.delete("/projects/{project_id}/members/{name}", status_code=204)
def remove_member(session: SessionDep, caller: CallerDep, project_id: str, name: str) -> None:
    if member := session.get(Member, (project_id, _user(session, name).id)):
        session.delete(member)
    _commit_members(session, caller, project_id)
