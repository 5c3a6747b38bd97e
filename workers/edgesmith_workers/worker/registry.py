"""One entry for each kind of job: it turns the job's row into a call of its task.

The entries are here and not in `tasks/` because they read the database, which a child must not import.
"""

from functools import singledispatch

from edgesmith.fit_search import find_parts
from edgesmith.packaging.ecosystems import get_ecosystem
from edgesmith.report.score import is_nearness
from edgesmith.targets.rtl_flow import SynthesisRequest
from edgesmith_backend.tables import (
    Build,
    Conversion,
    Dataset,
    Fit,
    Generation,
    Job,
    Model,
    Package,
    Run,
    Support,
    Sweep,
    Synthesis,
    Trial,
)
from edgesmith_workers.messages import TaskMessage
from edgesmith_workers.tasks.build import build_bundle
from edgesmith_workers.tasks.conversion import convert_model
from edgesmith_workers.tasks.dataset import inspect_dataset
from edgesmith_workers.tasks.fit import find_what_fits
from edgesmith_workers.tasks.generation import generate_text
from edgesmith_workers.tasks.model import inspect_model
from edgesmith_workers.tasks.package import package_bundle
from edgesmith_workers.tasks.run import import_board_log, run_bundle
from edgesmith_workers.tasks.support import survey_support
from edgesmith_workers.tasks.sweep import sweep_hardware
from edgesmith_workers.tasks.synthesis import synthesize_core
from edgesmith_workers.tasks.trial import try_sample
from edgesmith_workers.worker.staging import Staging


@singledispatch
def task_for(job: Job, staging: Staging) -> TaskMessage:
    raise TypeError(f"no task is registered for a {job.kind}")


@task_for.register
def _model(job: Model, staging: Staging) -> TaskMessage:
    graphs_file = staging.output("graphs_blob", "graphs.json")
    file_graph = staging.by_product("file_graph_blob", "file_graph.json")
    return TaskMessage.of(
        inspect_model, staging.upload(job), job.options, graphs_file, file_graph, job.inherits
    )


@task_for.register
def _conversion(job: Conversion, staging: Staging) -> TaskMessage:
    converted_file = staging.output("file_blob", "converted")
    return TaskMessage.of(convert_model, staging.model(job.model_id), job.format, job.options, converted_file)


@task_for.register
def _dataset(job: Dataset, staging: Staging) -> TaskMessage:
    return TaskMessage.of(inspect_dataset, staging.upload(job), job.options)


@task_for.register
def _build(job: Build, staging: Staging) -> TaskMessage:
    if job.options.get("tune"):
        staging.warm_cache_for(job.options)
    return TaskMessage.of(
        build_bundle,
        model=staging.model(job.model_id),
        target=job.target,
        options=job.options,
        calibration=staging.dataset(job.calibration_id, job.calibration_name),
        validation=staging.dataset(job.validation_id, job.validation_name),
        bundle_file=staging.output("bundle_blob", "bundle.zip"),
        source_map_file=staging.output("source_map_blob", "source_map.json"),
        objects_file=staging.by_product("objects_blob", "objects.zip"),
    )


@task_for.register
def _run(job: Run, staging: Staging) -> TaskMessage:
    bundle_file = staging.bundle(job.build)
    if job.log_blob is not None:
        return TaskMessage.of(import_board_log, bundle_file, staging.blob(job.log_blob, "board.log"))
    if job.device:
        staging.use_device(job.device, job.build)
    else:
        staging.warm_cache_for(job.build.options)
    # Only quantising moves a bundle from its model, so only then is nearness to that the default.
    compares = is_nearness(job.metric) if job.metric else job.dataset_id and job.build.options.get("quantize")
    model = staging.model(job.build.model_id) if compares or job.device else None
    return TaskMessage.of(
        run_bundle,
        bundle_file=bundle_file,
        dataset=staging.dataset(job.dataset_id, job.dataset_name),
        data_options=job.data_options,
        metric=job.metric,
        model=model if compares else None,
        source_model=model,
        repeat=job.repeat,
        device=job.device,
        inputs_file=staging.output("inputs_blob", "inputs.npz"),
        outputs_file=staging.output("outputs_blob", "outputs.npz"),
    )


@task_for.register
def _trial(job: Trial, staging: Staging) -> TaskMessage:
    build = staging.session.get_one(Build, job.build_id)
    staging.warm_cache_for(build.options)
    return TaskMessage.of(
        try_sample,
        bundle_file=staging.bundle(build),
        model=staging.model(build.model_id),
        import_options=build.import_options,
        sample_file=staging.upload(job),
        data_options=job.options,
    )


@task_for.register
def _generation(job: Generation, staging: Staging) -> TaskMessage:
    build = staging.session.get_one(Build, job.build_id)
    staging.warm_cache_for(build.options)
    name, audio = job.audio_name, job.audio_blob
    return TaskMessage.of(
        generate_text,
        bundle_file=staging.bundle(build),
        objects=staging.blob(build.objects_blob, "objects.zip") if build.objects_blob else None,
        request=job.request,
        audio=staging.uploaded_file(job.id, name, audio) if name and audio else None,
    )


@task_for.register
def _package(job: Package, staging: Staging) -> TaskMessage:
    bundle_file = staging.bundle(staging.session.get_one(Build, job.build_id))
    if get_ecosystem(job.ecosystem).links_code:
        staging.warm_cache_for({})  # most are for this machine, and so link its C library
    archive = staging.output("file_blob", "package.zip")
    return TaskMessage.of(package_bundle, bundle_file, job.ecosystem, job.version, archive)


@task_for.register
def _synthesis(job: Synthesis, staging: Staging) -> TaskMessage:
    staging.warm_cache_for_synthesis()
    bundle_file = staging.bundle(staging.session.get_one(Build, job.build_id))
    return TaskMessage.of(synthesize_core, bundle_file, SynthesisRequest.parse(job.request))


@task_for.register
def _support(job: Support, staging: Staging) -> TaskMessage:
    model, candidates = staging.model(job.model_id), job.request["candidates"]
    return TaskMessage.of(survey_support, model, candidates, job.options, job.import_options)


@task_for.register
def _sweep(job: Sweep, staging: Staging) -> TaskMessage:
    staging.warm_cache_for(job.options)
    model, calibration = staging.model(job.model_id), staging.dataset(job.request["calibration_id"])
    # A sweep's queue is its target's name.
    return TaskMessage.of(sweep_hardware, model, job.queue, job.request["vary"], job.options, calibration)


@task_for.register
def _fit(job: Fit, staging: Staging) -> TaskMessage:
    request = job.request
    choices = [(each["target"], each["hardware"]) for each in request["candidates"]]
    staging.warm_cache_for({})  # accuracy is counted on this machine
    for part in find_parts(choices):
        if part.is_usually_tried:
            staging.warm_cache_for({"hardware": part.hardware}, part.target)
    data = staging.dataset(request["dataset_id"])
    is_one = request["calibration_id"] == request["dataset_id"]
    return TaskMessage.of(
        find_what_fits,
        model=staging.model(job.model_id),
        limits=request["limits"],
        choices=choices,
        options=job.options,
        data=data,
        calibration=None if is_one else staging.dataset(request["calibration_id"]),
        exhaustive=request["exhaustive"],
    )
