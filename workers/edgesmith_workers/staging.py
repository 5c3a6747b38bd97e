"""Turns a job's row into an order and files in its folder, and the folder's products into blobs."""

from pathlib import Path

from sqlalchemy.orm import Session

from edgesmith.options import ImportOptions
from edgesmith_backend.blobs import BlobStore
from edgesmith_backend.tables import (
    Build,
    Conversion,
    Dataset,
    Job,
    Model,
    Run,
    Status,
    Support,
    Sweep,
    Trial,
)
from edgesmith_workers.orders import (
    BoardLogOrder,
    BuildOrder,
    ConversionOrder,
    DatasetOrder,
    JobFolder,
    ModelOrder,
    Order,
    RunOrder,
    SupportOrder,
    SweepOrder,
    TrialOrder,
    WarmOrder,
    open_written,
)
from edgesmith_workers.warming import nearest_preset


def unmet_need(job: Job) -> str | None:
    for needed in job.needs:
        if needed.status == Status.cancelled:
            return f"The {needed.noun} that this {job.noun} needs was cancelled."
        if needed.status != Status.succeeded:
            return f"The {needed.noun} that this {job.noun} needs failed: {needed.error}"
    if _has_lost_data(job):
        return (
            f"A data set that this {job.noun} needs was deleted. Upload it again, and make a new {job.noun}."
        )
    return None


def _has_lost_data(job: Job) -> bool:
    """Only a job that is tried again can have."""
    match job:
        case Build():
            named = [(job.calibration_name, job.calibration_id), (job.validation_name, job.validation_id)]
            return any(name and not dataset_id for name, dataset_id in named)
        case Run():
            return bool(job.dataset_name and not job.dataset_id)
        case Sweep():
            return bool(job.request["calibration_id"] and not job.needs)
    return False


def warm_order(job: Job, session: Session) -> WarmOrder | None:
    """For a job that runs code. Compiling alone links nothing, so it needs no runtime library."""
    match job:
        case Run(log_blob=None) | Trial():
            options = session.get_one(Build, job.build_id).options
        case Build() if job.options.get("tune"):
            options = job.options
        case Sweep():
            options = job.options
        case _:
            return None
    return WarmOrder(target=job.queue, preset=nearest_preset(job.queue, options.get("hardware")))


def prepare(job: Job, session: Session, blobs: BlobStore, folder: JobFolder) -> Order:
    # The child gets copies, so that nothing it does can harm a stored blob.
    def fetch(upload: Model | Dataset | Trial) -> Path:
        path = folder.uploads / upload.id / upload.name
        path.parent.mkdir(parents=True, exist_ok=True)
        return blobs.fetch(upload.sha256, path)

    def fetch_dataset(dataset_id: str | None) -> Path | None:
        return None if dataset_id is None else fetch(session.get_one(Dataset, dataset_id))

    def fetch_bundle(build: Build) -> Path:
        assert build.bundle_blob is not None, "a build that has succeeded has a bundle"
        return blobs.fetch(build.bundle_blob, folder.bundle)

    match job:
        case Model():
            return ModelOrder(model=fetch(job), options=job.options)
        case Conversion():
            model = fetch(session.get_one(Model, job.model_id))
            return ConversionOrder(model=model, format=job.format, options=job.options)
        case Dataset():
            return DatasetOrder(dataset=fetch(job), options=job.options)
        case Build():
            return BuildOrder(
                model=fetch(session.get_one(Model, job.model_id)),
                target=job.target,
                options=job.options,
                calibration=fetch_dataset(job.calibration_id),
                validation=fetch_dataset(job.validation_id),
            )
        case Run() if job.log_blob is not None:
            log = blobs.fetch(job.log_blob, folder.root / "board.log")
            return BoardLogOrder(bundle=fetch_bundle(job.build), log=log)
        case Run():
            bundle, dataset = fetch_bundle(job.build), fetch_dataset(job.dataset_id)
            return RunOrder(bundle=bundle, dataset=dataset, data_options=job.data_options, repeat=job.repeat)
        case Trial():
            build = session.get_one(Build, job.build_id)
            return TrialOrder(
                bundle=fetch_bundle(build),
                model=fetch(session.get_one(Model, build.model_id)),
                import_options={k: v for k, v in build.options.items() if k in ImportOptions.model_fields},
                sample=fetch(job),
                data_options=job.options,
            )
        case Support():
            model = fetch(session.get_one(Model, job.model_id))
            return SupportOrder(model=model, candidates=job.request["candidates"], options=job.options)
        case Sweep():
            return SweepOrder(
                model=fetch(session.get_one(Model, job.model_id)),
                vary=job.request["vary"],
                options=job.options,
                calibration=fetch_dataset(job.request["calibration_id"]),
            )
    raise TypeError(f"no work is defined for a {job.kind}")


def store_products(order: Order, blobs: BlobStore, folder: JobFolder) -> dict[str, str]:
    """Digests, by the column of the job's row that takes each."""
    match order:
        case ModelOrder():
            products = {"graphs_blob": folder.graphs}
        case ConversionOrder():
            products = {"file_blob": folder.converted}
        case BuildOrder():
            products = {"bundle_blob": folder.bundle, "source_map_blob": folder.source_map}
        case RunOrder():
            products = {"inputs_blob": folder.inputs, "outputs_blob": folder.outputs}
        case _:
            products = {}
    digests = {}
    for column, path in products.items():
        with open_written(path) as file:
            digests[column] = blobs.put(file).digest
    return digests
