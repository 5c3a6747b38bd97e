"""Saves a project's machines, and finds the one that a request names as its hardware."""

from typing import Any

from fastapi import HTTPException
from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from edgesmith.descriptions import split_version
from edgesmith.errors import OptionError
from edgesmith.targets import get_target
from edgesmith_backend.access.caller import Caller
from edgesmith_backend.tables import Change, Machine, new_id

Choice = str | dict[str, Any] | None


def named(project_id: str, target: str, name: str) -> list[ColumnElement[bool]]:
    return [
        Machine.project_id == project_id,
        Machine.target == target,
        Machine.folded_name == name.casefold(),
    ]


def is_latest() -> ColumnElement[bool]:
    later = aliased(Machine)
    same = (getattr(later, key) == getattr(Machine, key) for key in ("project_id", "target", "folded_name"))
    return ~exists().where(*same, later.version > Machine.version, ~later.deleted)


def _versions(session: Session, project_id: str, target: str, name: str) -> list[Machine]:
    """Newest first."""
    query = select(Machine).where(*named(project_id, target, name), ~Machine.deleted)
    return list(session.scalars(query.order_by(Machine.version.desc())))


def save(
    session: Session,
    caller: Caller,
    project_id: str,
    target: str,
    name: str,
    description: dict[str, Any],
    may_follow: bool,
) -> Machine:
    """Adds the name's next version to the session, unless its newest one has this description already."""
    chosen = get_target(target)
    if not chosen.is_unknown(name):
        raise OptionError(f'"{name}" is the name of a preset. Choose another.')
    newest = next(iter(_versions(session, project_id, target, name)), None)
    name = newest.name if newest else name
    hardware = chosen.hardware(_expanded(session, project_id, target, description) | {"name": name})
    chosen.diagram(hardware)  # raises for a machine that is wrongly connected
    values = hardware.model_dump(mode="json")
    if newest and newest.description == values:
        return newest
    if newest and not may_follow:
        raise HTTPException(
            409,
            f'The project has a {target} machine "{name}" already, whose version {newest.version} '
            f"{newest.author} saved. Choose another name, or save this as a new version of it.",
        )
    last = session.scalar(select(func.max(Machine.version)).where(*named(project_id, target, name)))
    machine = Machine(
        id=new_id(),
        author=caller.name,
        project_id=project_id,
        target=target,
        name=name,
        folded_name=name.casefold(),
        version=(last or 0) + 1,
        summary=hardware.summary,
        description=values,
    )
    session.add_all(
        [machine, Change(kind="machine", subject_id=machine.id, deleted=False, project_id=project_id)]
    )
    return machine


def resolve(session: Session, project_id: str, target: str, choice: Choice) -> Choice:
    """The choice as the compiler takes it, with a copy of any saved machine that it names. Raises if it is bad."""
    chosen = get_target(target)
    if isinstance(choice, dict):
        choice = _expanded(session, project_id, target, choice)
    elif chosen.is_unknown(choice):
        choice = _find(session, project_id, target, choice).description
    if isinstance(choice, dict):
        chosen.hardware(choice)
    return choice


def version_of(session: Session, project_id: str, target: str, choice: Choice) -> int | None:
    """The saved version that a choice stands for, by its name or as an equal copy, such as an earlier build's."""
    if isinstance(choice, dict):
        versions = _versions(session, project_id, target, str(choice.get("name", "")))
        return next((each.version for each in versions if each.description == choice), None)
    return (
        _find(session, project_id, target, choice).version if get_target(target).is_unknown(choice) else None
    )


def _expanded(session: Session, project_id: str, target: str, description: dict[str, Any]) -> dict[str, Any]:
    """A description's `base` may name a saved machine too."""
    base = description.get("base")
    if not get_target(target).is_unknown(base):
        return description
    saved = _find(session, project_id, target, base).description
    inherited = {key: value for key, value in saved.items() if key not in ("name", "summary")}
    return inherited | {key: value for key, value in description.items() if key != "base"}


def _find(session: Session, project_id: str, target: str, reference: str) -> Machine:
    name, version = split_version(reference)
    versions = _versions(session, project_id, target, name)
    if not versions:
        own = select(Machine.name).where(Machine.project_id == project_id, Machine.target == target)
        saved = session.scalars(own.where(~Machine.deleted).distinct().order_by(Machine.name))
        known = ", ".join([*get_target(target).preset_names(), *saved])
        raise OptionError(f'{target} has no hardware "{reference}" in this project. Choose from: {known}.')
    wanted = versions[0].version if version is None else version
    if found := next((each for each in versions if each.version == wanted), None):
        return found
    numbers = ", ".join(str(each.version) for each in reversed(versions))
    raise OptionError(f'The machine "{versions[0].name}" has no version {wanted}. Choose from: {numbers}.')
