"""What this installation offers: targets and example models."""

from fastapi import HTTPException

from edgesmith import examples as shipped
from edgesmith.options import ImportOptions
from edgesmith.report.models import TargetStatus
from edgesmith.targets import target_names, target_status
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.queues import live_workers
from edgesmith_backend.routers.common import ServicesDep, SessionDep, Text
from edgesmith_backend.routers.models import UploaderDep
from edgesmith_backend.schemas.resources import ModelItem
from edgesmith_backend.schemas.studio import ExampleItem

router = guarded_router("catalog")


@router.get("/targets")
def list_targets(services: ServicesDep, session: SessionDep) -> list[TargetStatus]:
    """What `edgesmith doctor` says on a worker that takes the target, or else on the server."""
    reported = [
        TargetStatus.model_validate(status)
        for worker in live_workers(session, services.settings.lease_timeout)
        for status in worker.targets
        if status["name"] in worker.queues
    ]
    best = {status.name: status for status in sorted(reported, key=lambda status: status.can_run)}
    return [best.get(name) or target_status(name) for name in target_names()]


@router.get("/examples")
def list_examples() -> list[ExampleItem]:
    return [ExampleItem.model_validate(example) for example in shipped.list_examples()]


@router.post("/examples/{name}", status_code=201)
def add_example(uploader: UploaderDep, name: str, project_id: Text = None) -> ModelItem:
    """Makes a model from an example, as if it had been uploaded."""
    examples = {example.name: example.path for example in shipped.list_examples()}
    if name not in examples:
        raise HTTPException(404, f'There is no example "{name}". There are: {", ".join(examples)}.')
    with examples[name].open("rb") as content:
        return uploader.add(examples[name].name, content, ImportOptions(), project_id)
