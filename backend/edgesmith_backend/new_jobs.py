"""The rows of new builds and runs, for the routes and for a search that adds its own. The caller stores them."""

from fastapi import HTTPException
from sqlalchemy.orm import Session

from edgesmith.errors import OptionError
from edgesmith.fit_search import FitRow
from edgesmith.targets.options import without_foreign
from edgesmith_backend import machines
from edgesmith_backend.access.caller import is_id
from edgesmith_backend.farm.matching import named_device, refusals
from edgesmith_backend.options import exactly, merge_data_options, merge_model_options, stored
from edgesmith_backend.schemas.resources import AnyOptions, Compilation, RunRequest
from edgesmith_backend.tables import Build, Dataset, Fit, Model, Run, Study, device_queue


def find_dataset(session: Session, field: str, dataset_id: str, project_id: str) -> Dataset:
    """The data set that a field of the request's body names."""
    dataset = session.get(Dataset, dataset_id) if is_id(dataset_id) else None
    if dataset is None or dataset.project_id != project_id:
        absent = f'There is no data set with the id "{dataset_id}" in the model\'s project.'
        raise HTTPException(404, f"{field}: {absent} POST /datasets gives one.")
    return dataset


def require_current(job: Build | Study, model: Model) -> None:
    """A new build inherits the import options that its model has now."""
    if not job.matches(model):
        raise HTTPException(409, "It is of other shapes or outputs than the model has now. Start a new one.")


def _datasets(session: Session, body: Compilation, project_id: str) -> dict[str, Dataset]:
    """The calibration and validation data sets, keyed by the request's field."""
    named = body.model_dump(include={"calibration_id", "validation_id"}, exclude_none=True)
    if body.options.quantize and body.calibration_id is None:
        raise OptionError(
            "calibration_id is missing: quantising needs samples of the model's input. "
            'Upload them with POST /datasets, and give the id as "calibration_id", beside "target".'
        )
    if body.options.weights and body.validation_id is not None:
        raise OptionError(
            "options.weights takes no validation_id. Score the build with a run on that data set."
        )
    if named and not (body.options.quantize or body.options.weights):
        raise OptionError(
            f"options.quantize is missing: {' and '.join(named)} can only serve quantising. "
            'Add "quantize": "int8" to the options.'
        )
    return {field: find_dataset(session, field, value, project_id) for field, value in named.items()}


def new_build(session: Session, model: Model, target: str, body: Compilation) -> Build:
    """Leaves out the options of other targets, since a comparison gives one set to all its candidates."""
    named = _datasets(session, body, model.project_id)
    datasets = list(dict.fromkeys(named.values()))
    options = without_foreign(target, merge_model_options(model, body.options))
    if data_options := merge_data_options(datasets, body.options.data_options):
        options["data_options"] = data_options
    hardware = machines.resolve(session, model.project_id, target, body.options.hardware)
    if hardware is not None:
        options["hardware"] = hardware
    names = {field: dataset.name for field, dataset in named.items()}
    return Build(
        project_id=model.project_id,
        model_id=model.id,
        target=target,
        queue=target,
        options=options,
        machine_version=machines.version_of(session, model.project_id, target, body.options.hardware),
        calibration_id=body.calibration_id,
        calibration_name=names.get("calibration_id"),
        validation_id=body.validation_id,
        validation_name=names.get("validation_id"),
        needs=datasets,
    )


def new_row_build(session: Session, fit: Fit, row: FitRow) -> Build:
    require_current(fit, fit.model)
    reading = exactly(fit.options["data_options"])
    dataset_id, calibration_id = fit.request["dataset_id"], fit.request["calibration_id"]
    compilation = Compilation(
        options=AnyOptions.parse(row.options | ({"data_options": reading} if row.is_quantised else {})),
        calibration_id=calibration_id if row.is_quantised else None,
        validation_id=dataset_id if row.is_mixed and dataset_id != calibration_id else None,
    )
    return new_build(session, fit.model, row.target, compilation)


def new_run(session: Session, build: Build, body: RunRequest) -> Run:
    run = Run(
        project_id=build.project_id,
        queue=build.target,
        build=build,
        repeat=body.repeat,
        data_options={},
        needs=[build],
    )
    if body.device is not None:
        device = named_device(session, "device", body.device, build.project_id)
        if refusal := refusals([device], build).get(device.name):
            raise OptionError(f"device: {refusal}")
        run.device, run.queue = device.name, device_queue(device.name)
    if body.dataset_id is not None:
        dataset = find_dataset(session, "dataset_id", body.dataset_id, build.project_id)
        run.needs.append(dataset)
        run.dataset_id, run.dataset_name = dataset.id, dataset.name
        run.data_options = merge_data_options([dataset], body.data_options)
        run.metric = body.metric or build.options.get("metric")
    elif body.metric:
        raise OptionError("dataset_id is missing: a metric is counted on a data set.")
    elif stored(body.data_options):
        raise OptionError("dataset_id is missing: data_options say how to read a data set.")
    return run
