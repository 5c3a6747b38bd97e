"""What each kind of job does. This runs only in a child process."""

import zipfile
from typing import assert_never

from pydantic import TypeAdapter

import edgesmith
from edgesmith.codegen.source_map import SourceSpan, is_source, source_map
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.report.graph import model_report
from edgesmith.report.histograms import ModelGraphs, graph_view
from edgesmith.report.limits import flash_bytes, offloaded_share, ram_bytes, what_limits
from edgesmith_workers import designing, self_tests, studying
from edgesmith_workers.converting import convert
from edgesmith_workers.data import describe_dataset, import_log, run
from edgesmith_workers.orders import (
    BoardLogOrder,
    BuildOrder,
    ConversionOrder,
    DatasetOrder,
    DoctorOrder,
    HardwareOrder,
    JobFolder,
    ModelOrder,
    NnlOrder,
    Order,
    Result,
    RunOrder,
    SupportOrder,
    SweepOrder,
    TrialOrder,
    WarmOrder,
)
from edgesmith_workers.trying import try_sample

_SPANS = TypeAdapter(list[SourceSpan])


def perform(order: Order, folder: JobFolder) -> Result:
    match order:
        case ModelOrder():
            return _inspect(order, folder)
        case ConversionOrder():
            return convert(order, folder)
        case DatasetOrder():
            return describe_dataset(order, folder)
        case BuildOrder():
            return _build(order, folder)
        case RunOrder():
            return run(order, folder)
        case BoardLogOrder():
            return import_log(order, folder)
        case TrialOrder():
            return try_sample(order, folder)
        case SupportOrder():
            return studying.support(order, folder)
        case SweepOrder():
            return studying.sweep(order, folder)
        case NnlOrder():
            return designing.check_nnl(order, folder)
        case HardwareOrder():
            return designing.check_hardware(order)
        case DoctorOrder():
            return self_tests.doctor(order)
        case WarmOrder():
            return self_tests.warm(order)
    assert_never(order)


def _inspect(order: ModelOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the model")
    model = edgesmith.load(order.model, **order.options)
    imported = graph_view(model.graph)
    folder.announce(f"Simplifying {len(model.graph.nodes):,} nodes")
    graph = run_passes(model.graph, CANONICAL)
    graphs = ModelGraphs(imported=imported, optimised=graph_view(graph))
    folder.graphs.write_text(graphs.model_dump_json(), encoding="utf-8")
    report = model_report(model.name, model.format, graph)
    summary = report.model_dump(include={"format", "macs", "parameters", "weights_bytes"})
    return Result(report=report.model_dump(mode="json"), summary=summary)


def _build(order: BuildOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the model")
    bundle = edgesmith.compile(
        order.model,
        target=order.target,
        calibration=order.calibration,
        validation=order.validation,
        **order.options,
    )
    folder.announce("Packing the bundle")
    folder.bundle.write_bytes(bundle.to_zip())
    report = bundle.report
    with zipfile.ZipFile(folder.bundle) as archive:
        files = {name: archive.read(name) for name in report.files if is_source(name)}
    folder.source_map.write_bytes(_SPANS.dump_json(source_map(files, report)))
    compared = report.quantisation.accuracy if report.quantisation else None
    summary = report.memory.model_dump(include={"arena_bytes", "weights_bytes", "code_bytes"}) | {
        "macs": report.macs,
        "ram_bytes": ram_bytes(report),
        "flash_bytes": flash_bytes(report),
        "hardware": report.hardware.get("name"),
        "offloaded": offloaded_share(report),
        "accuracy": compared.int8_accuracy if compared else None,
        "limit": what_limits(report),
    }
    return Result(report=report.model_dump(mode="json"), summary=summary)
