"""The functions of the Python API."""

import contextlib
import logging
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgesmith import formats
from edgesmith.advice import fidelity_of, fidelity_of_packing, with_advice
from edgesmith.bundle import Bundle
from edgesmith.bundle.manifest import Origin, with_manifest
from edgesmith.bundle.ports import as_tensor
from edgesmith.codegen.text import identifier
from edgesmith.datasets import (
    Conventions,
    Data,
    DataOptions,
    Dataset,
    Samples,
    fit,
    read_dataset,
    score_threshold,
)
from edgesmith.datasets.describing import as_stated
from edgesmith.datasets.tokens import find_tokenizer, read_tokenizer, takes_tokens
from edgesmith.devices import Device, DeviceChoice, using
from edgesmith.digests import digest_of_data
from edgesmith.errors import BudgetError, DataError, EdgesmithError, FidelityWarning, ModelError, OptionError
from edgesmith.evaluation import evaluate_samples
from edgesmith.formats import Model
from edgesmith.formats.save import save
from edgesmith.generation.bundling import with_generation
from edgesmith.ir import Graph
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.seeded import seeded_array
from edgesmith.options import TOKENIZER, Camera, CompileOptions, ImportOptions, ScoringOptions
from edgesmith.passes import CANONICAL, DEPLOY, run_passes
from edgesmith.passes.attention import store_caches
from edgesmith.passes.frame import resize_first
from edgesmith.passes.packed import keep_packed, widen_packed
from edgesmith.passes.regions.unrolling import unrolled
from edgesmith.passes.split_queries import split_queries
from edgesmith.passes.streaming import as_stream, free_window
from edgesmith.quantize import quantise
from edgesmith.quantize.packing import pack_weights
from edgesmith.report.file_graph import ModelFile
from edgesmith.report.graph import model_report
from edgesmith.report.models import EvaluationReport, ModelReport, TargetStatus
from edgesmith.report.packing import PackingReport
from edgesmith.report.quantisation import QuantisationReport
from edgesmith.targets import get_target, target_names, target_status
from edgesmith.targets.base import Build, Request
from edgesmith.targets.options import as_reported, parse_options

log = logging.getLogger(__name__)

Source = Model | str | PathLike[str]


class Prepared(NamedTuple):
    """A model after the steps of a compile that are the same for every target."""

    model: Model
    graph: Graph
    request: Request
    quantisation: QuantisationReport | None
    packing: PackingReport | None = None


def load(path: str | PathLike[str], **options: Any) -> Model:
    """Import a file as a `Model`. The options are the fields of `edgesmith.options.ImportOptions`."""
    return formats.load(path, ImportOptions.parse(options), with_digest=True)


def inspect(model: Source, **options: Any) -> ModelReport:
    """Describe a model in its plainest form: layout changes cancelled, constants and batch norm folded."""
    loaded = _loaded(model, ImportOptions.parse(options))
    return model_report(loaded.name, loaded.format, run_passes(loaded.graph, CANONICAL))


def file_graph(path: str | PathLike[str], **options: Any) -> ModelFile:
    """The graph as the file states it, also of a model that cannot be imported. Refused nodes have their reasons."""
    return formats.read_file_graph(path, ImportOptions.parse(options))


def convert(model: Source, path: str | PathLike[str], *, force: bool = False, **options: Any) -> list[str]:
    """Write a model in the format that the path's suffix names. Returns notes for the user.

    Only an earlier conversion that is unchanged is replaced. `force` writes over any file in the way.
    """
    return save(_loaded(model, ImportOptions.parse(options)), path, force=force)


def compile(
    model: Source,
    target: str = "cpu",
    *,
    calibration: Data | None = None,
    validation: Data | None = None,
    on: DeviceChoice | None = None,
    **options: Any,
) -> Bundle:
    """Compile a model, or the file at a path, into a `Bundle`.

    The options are those of `load`, the other fields of `edgesmith.options.CompileOptions`, and the target's own.
    `quantize` needs `calibration` data, and `weights` uses it. Accuracy is counted on any `validation` data.
    `on` is a device: the hardware is then by default its own, and `tune` measures there.
    """
    parsed, chosen = parse_options(target, options), get_target(target)
    chosen.hardware(parsed.hardware)
    chosen.require_range_support(parsed.dim_ranges)
    with contextlib.nullcontext() if on is None else using(on) as device:
        if device:
            parsed = options_on(device, target, parsed)
        prepared = prepare(model, parsed, calibration, validation, target)
        log.info("Compiling %d nodes for %s", len(prepared.graph.nodes), chosen.name)
        build = compile_prepared(prepared._replace(request=replace(prepared.request, on=device)), target)
        if device:
            chosen.require_match(build.report, device)
    loaded = prepared.model
    advised = with_advice(
        build.report, prepared.graph, prepared.request.options, chosen, lambda: _int8_draft(prepared)
    )
    build = with_manifest(replace(build, report=advised), origin_of(loaded, calibration, validation))
    if (fidelity := build.report.fidelity) and fidelity.verdict == "far":
        warnings.warn(f"{loaded.name}: {fidelity.message} See report.advice.", FidelityWarning, stacklevel=2)
    return Bundle(build, [loaded.path] if loaded.path else [])


def options_on(device: Device, target: str, options: CompileOptions) -> CompileOptions:
    """With the device's own hardware, unless they name another than `native`."""
    chosen = get_target(target)
    chosen.require_device_support(device)
    if str(options.hardware or "native").lower() != "native":
        return options
    return options.model_copy(update={"hardware": chosen.chosen_hardware(device, options)})


def _int8_draft(prepared: Prepared) -> Graph | None:
    """Calibrated on one random sample, which is enough to tell its time and size. None if it takes no such sample."""
    model, options = prepared.model, prepared.request.options
    generator = np.random.default_rng(0)
    sample = {port.name: seeded_array(port.source, generator)[None] for port in model.graph.model_inputs}
    quick = CompileOptions(
        quantize="int8",
        ranges="minmax",
        bias_correction=False,
        stream=options.stream,
        stream_frames=options.stream_frames,
    )
    log.info("Estimating what quantising would gain")
    try:
        return prepare(model, quick, sample).graph
    except EdgesmithError as error:
        log.debug("The gain is estimated layer by layer instead: %s", error)
        return None


def compile_prepared(prepared: Prepared, target: str, **changes: Any) -> Build:
    """`changes` are to options that `prepare` does not read, such as hardware, ram and flash."""
    loaded, graph, request, quantisation, packing = prepared
    chosen, options = get_target(target), parse_options(target, dict(request.options) | changes)
    request = replace(request, options=options)
    chosen.require_range_support(each.name for each in graph.ranges)
    if options.ram and not graph.ranges:
        graph = split_queries(graph, options.ram)
    tokenizer = options.data_options.tokenizer
    carried = {TOKENIZER: read_tokenizer(tokenizer)} if tokenizer else {}
    if options.tune:
        request = replace(request, options=chosen.tune(graph, request, options.tune))
    try:
        build = chosen.compile(graph, request)
    except BudgetError as error:
        if not (quantisation and quantisation.raised):
            raise
        way_out = (
            "Some layers are wider for accuracy; with --quantize int8 the build is smaller, and less exact."
        )
        raise BudgetError(f"{error} {way_out}", **error.details) from None
    recorded = {
        "options": as_reported(build.report.options),
        "quantisation": quantisation,
        "packing": packing,
        "fidelity": fidelity_of_packing(packing, loaded.graph)
        if packing
        else quantisation and fidelity_of(quantisation, loaded.graph, options.max_accuracy_drop),
        "score_threshold": score_threshold(loaded.graph),
    }
    build = Build({**build.files, **carried}, build.report.model_copy(update=recorded))
    return with_generation(build, graph, [path for path in (tokenizer, loaded.path) if path])


def prepare(
    model: Source,
    options: CompileOptions,
    calibration: Data | None = None,
    validation: Data | None = None,
    target: str = "cpu",
) -> Prepared:
    """Import, simplify and, given calibration data, quantise. Only `auto` looks at the target and its hardware."""
    _check_data(options, calibration, validation)
    try:
        loaded = _loaded(model, options, with_digest=True)
    except OptionError as error:
        if found := _with_any_window(model, options, error):
            return found
        raise
    if loaded.graph.ranges and options.stream is not None:
        raise OptionError(
            f'--stream needs fixed sizes, but "{loaded.graph.ranges[0].name}" has a range. Pin it.'
        )
    options = _with_tokenizer(options, loaded, calibration)
    log.info("Simplifying %d nodes", len(loaded.graph.nodes))
    # The quantiser makes its own integers, from float layers in the form that the model has.
    canonical = [each for each in CANONICAL if each is not keep_packed or not options.quantize]
    graph = run_passes(loaded.graph, canonical)
    if (flag := options.unrolling_flag) and (
        flat := unrolled(graph, flag, f"Leave out {flag}.")
    ) is not graph:
        graph = run_passes(flat, canonical)
    if options.stream is None:
        graph = resize_first(graph)
    quantisation = packing = None
    if options.weights:
        graph, packing = pack_weights(graph, options, calibration)
    elif calibration is not None:
        log.info("Calibrating and quantising")
        graph, quantisation = quantise(
            widen_packed(graph),
            calibration,
            options,
            validation,
            lambda each: get_target(target).node_times(each, options),
        )
    request = Request(options.name or identifier(Path(loaded.name).stem), loaded.name, options)
    graph = store_caches(run_passes(graph, DEPLOY), CacheEncoding(options.cache))
    if options.stream is not None:
        graph = as_stream(graph, options.stream, options.stream_frames)
    return Prepared(loaded, as_stated(graph, options), request, quantisation, packing)


def _with_any_window(model: Source, options: CompileOptions, unpinned: OptionError) -> Prepared | None:
    for window, pinned in free_window.pinned_windows(options, unpinned.details):
        try:
            graph = _loaded(model, pinned).graph
        except ModelError:  # as for a window that is too short
            continue
        if free_window.streams_window(graph, pinned, window):
            prepared = prepare(model, pinned)
            return None if free_window.has_window_result(prepared.graph) else prepared
    return None


def _with_tokenizer(options: CompileOptions, model: Model, calibration: Data | None) -> CompileOptions:
    """Finds that of a model that takes tokens, unless it is stated."""
    own = [port.source for port in model.graph.model_inputs if not port.invariant]
    if options.data_options.tokenizer or not takes_tokens(own):
        return options
    places = [Path(each) for each in (model.path, calibration) if isinstance(each, str | PathLike)]
    found = options.data_options.model_copy(update={"tokenizer": find_tokenizer(*places)})
    return options.model_copy(update={"data_options": found})


def origin_of(model: Model, calibration: Data | None, validation: Data | None) -> Origin:
    return Origin(
        model=model.digest,
        import_options=model.options.model_dump(mode="json", include=set(ImportOptions.model_fields)),
        calibration=digest_of_data(calibration),
        validation=digest_of_data(validation),
    )


def _check_data(parsed: CompileOptions, calibration: Data | None, validation: Data | None) -> None:
    if parsed.quantize and calibration is None:
        raise OptionError("Quantising needs samples of the model's input: add --calibration DATA.")
    if parsed.weights and validation is not None:
        raise OptionError("--weights takes no validation data. Score its bundle with `edgesmith evaluate`.")
    if not (parsed.quantize or parsed.weights) and (calibration is not None or validation is not None):
        raise OptionError("Calibration and validation data are for quantising: add --quantize int8.")


def evaluate(
    bundle: Bundle,
    data: Data,
    options: DataOptions | None = None,
    *,
    metric: str | None = None,
    model: Source | None = None,
) -> EvaluationReport:
    """Scores the compiled bundle: by default, by the metric that suits the labels.

    Without labels, the default is nearness to `model`. That is by default the file that the bundle was compiled
    from, if it is where it was, beside the bundle or in the current folder.
    """
    metric = ScoringOptions.parse({"metric": metric}).metric
    _require_whole_windows(bundle)
    return evaluate_samples(bundle, fit_to_bundle(data, bundle, options), metric, model).report


def read_for_bundle(path: Path, bundle: Bundle, options: DataOptions) -> Dataset:
    """The data set as `fit_to_bundle` would read it, for a caller that may pass its arrays on unchanged."""
    report = bundle.report
    inputs = [as_tensor(port.source) for port in report.inputs]
    options = options.for_labels(report.outputs[0].labels if report.outputs else ())
    return read_dataset(path, options, inputs, _conventions(bundle), allows_gaps=True)


def _conventions(bundle: Bundle) -> Conventions:
    return replace(Conventions.of_report(bundle.report), tokenizer=bundle.build.files.get(TOKENIZER))


def fit_to_bundle(data: Data, bundle: Bundle, options: DataOptions | None = None) -> Samples:
    """A data set as the bundle's inputs. `bundle.run` takes the result's `stacked()`."""
    report = bundle.report
    camera = report.options.get("camera")
    inputs = [as_tensor(port.source) for port in report.inputs]
    options = (options or DataOptions()).for_labels(report.outputs[0].labels if report.outputs else ())
    samples = fit(data, inputs, options, Camera.parse(camera) if camera else None, _conventions(bundle))
    if samples.labels is not None:
        _require_whole_windows(bundle)
    return samples


def _require_whole_windows(bundle: Bundle) -> None:
    if any(port.frames for port in bundle.report.inputs):
        raise DataError(
            "Accuracy is counted on whole windows, and this bundle is streamed. Evaluate one that is compiled "
            "without --stream, which gives the same outputs."
        )


def doctor() -> list[TargetStatus]:
    """Which targets can run on this machine, and what to install for the rest."""
    return [target_status(name) for name in target_names()]


def _loaded(model: Source, options: ImportOptions, with_digest: bool = False) -> Model:
    if not isinstance(model, Model):
        return formats.load(model, options, with_digest=with_digest)
    if given := [name for name in ImportOptions.model_fields if getattr(options, name)]:
        raise OptionError(f"The model is already imported: give {' and '.join(given)} to edgesmith.load.")
    return model
