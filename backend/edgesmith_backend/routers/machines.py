"""Machines: the hardware descriptions that a project keeps, with their versions."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from edgesmith_backend import machines
from edgesmith_backend.access.caller import not_found
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.routers.common import (
    CallerDep,
    PagingDep,
    SessionDep,
    Text,
    equal,
    find,
    upload_project,
)
from edgesmith_backend.schemas.machines import MachineDetail, MachinePage, MachineRequest
from edgesmith_backend.tables import Machine, Project, Role

router = guarded_router("machines")


def _found(session: Session, machine_id: str) -> Machine:
    machine = find(session, Machine, machine_id)
    if machine.deleted:
        raise not_found(Machine, machine_id)
    return machine


@router.post("/machines", status_code=201)
def save_machine(session: SessionDep, caller: CallerDep, body: MachineRequest) -> MachineDetail:
    """Saves a machine, or its next version. If the newest version is equal to it, this gives that one."""
    project_id = upload_project(session, caller, body.project_id)
    machine = machines.save(
        session, caller, project_id, body.target, body.name, body.description, body.new_version
    )
    session.commit()
    return MachineDetail.model_validate(machine)


@router.get("/machines")
def list_machines(
    paging: PagingDep,
    caller: CallerDep,
    project_id: Text = None,
    target: Text = None,
    name: Text = None,
    latest: bool = False,
) -> MachinePage:
    """Every version, or with `latest` the newest of each machine."""
    if project_id is not None:
        caller.require(paging.session, Project, project_id, Role.viewer)
    filters = equal(
        (Machine.project_id, project_id),
        (Machine.target, target),
        (Machine.folded_name, name and name.casefold()),
    )
    filters += [machines.is_latest()] if latest else []
    return MachinePage.model_validate(
        paging.page(Machine, caller.can_see(Machine.project_id), ~Machine.deleted, *filters)
    )


@router.get("/machines/{machine_id}")
def get_machine(session: SessionDep, machine_id: str) -> MachineDetail:
    return MachineDetail.model_validate(_found(session, machine_id))


@router.delete("/machines/{machine_id}", status_code=204)
def delete_machine(session: SessionDep, machine_id: str, all_versions: bool = False) -> None:
    """Builds keep their own copies."""
    machine = _found(session, machine_id)
    rows = (
        machines.named(machine.project_id, machine.target, machine.name)
        if all_versions
        else [Machine.id == machine_id]
    )
    session.execute(update(Machine).where(*rows).values(deleted=True, summary="", description={}))
    session.commit()
