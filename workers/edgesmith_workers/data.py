"""The work on data: reading a data set, and running a bundle on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.api import fit_to_bundle
from edgesmith.arrays import write_arrays
from edgesmith.datasets import DataOptions, Dataset, Samples, read_dataset
from edgesmith.datasets.fitting import LABEL_ARRAYS
from edgesmith.descriptions import read_text
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.report.board import read_board_log
from edgesmith.report.classes import confusion
from edgesmith.report.limits import what_limits
from edgesmith.report.models import Report, RunReport, TensorInfo
from edgesmith_workers.orders import BoardLogOrder, DatasetOrder, JobFolder, Result, RunOrder


def describe_dataset(order: DatasetOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the data")
    dataset = read_dataset(order.dataset, DataOptions.parse(order.options))
    arrays, kind, samples = dataset.arrays, "arrays", None
    if dataset.table is not None:
        arrays, kind, samples = {"x": dataset.table}, "table", len(dataset.table)
    elif dataset.images is not None:
        kind, samples = "images", len(dataset.images)
    summary = {"kind": kind, "samples": samples, "labelled": _has_labels(dataset)}
    described = [
        TensorInfo(name=name, shape=list(array.shape), dtype=array.dtype.name).model_dump(mode="json")
        for name, array in arrays.items()
    ]
    return Result(report={**summary, "arrays": described, "classes": list(dataset.classes)}, summary=summary)


def _has_labels(dataset: Dataset) -> bool:
    beside_inputs = len(dataset.arrays) > 1 and any(name in dataset.arrays for name in LABEL_ARRAYS)
    return dataset.labels is not None or beside_inputs


@dataclass(frozen=True)
class _Inputs:
    arrays: dict[str, Array]
    labelled: Samples | None = None
    label_fault: DataError | None = None


def run(order: RunOrder, folder: JobFolder) -> Result:
    folder.announce("Preparing the inputs")
    bundle = edgesmith.Bundle.from_zip(order.bundle)
    if order.dataset is None:
        inputs = _Inputs(bundle.seeded_inputs())
    else:
        inputs = _read_inputs(order.dataset, bundle, DataOptions.parse(order.data_options))
    folder.announce(f"Running on {bundle.report.target}")
    result = bundle.measure(inputs.arrays, repeat=order.repeat)
    write_arrays(folder.inputs, inputs.arrays)
    write_arrays(folder.outputs, result.outputs)
    return _run_result(bundle.report, result.report, _score(inputs, result.outputs))


def import_log(order: BoardLogOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the board's log")
    built = edgesmith.Bundle.from_zip(order.bundle).report
    return _run_result(built, read_board_log(read_text(order.log), built), _score(_Inputs({}), {}))


def _run_result(built: Report, timing: RunReport, score: dict[str, Any]) -> Result:
    report = timing.model_dump(mode="json") | score
    summary = {name: report[name] for name in ("latency_ms", "basis", "counters", "accuracy")}
    summary["limit"] = what_limits(built, timing)
    return Result(report=report, summary=summary)


def _read_inputs(path: Path, bundle: edgesmith.Bundle, options: DataOptions) -> _Inputs:
    """Arrays with no options and no class labels go as they are, so the outputs are stacked as they were."""
    ports = bundle.report.outputs
    names = [port.source.name for port in bundle.report.inputs]
    dataset = read_dataset(path, options.for_labels(ports[0].labels if ports else ()), names)
    is_plain = bool(dataset.arrays) and options == DataOptions()
    if is_plain and not _has_labels(dataset):
        return _Inputs(dataset.arrays)
    try:
        samples = fit_to_bundle(dataset, bundle, options)
    except DataError as error:
        if not is_plain:
            raise
        # The array `y` may hold something else, such as expected outputs. The bundle checks the inputs.
        return _Inputs(dataset.arrays, label_fault=error)
    if samples.labels is None:
        return _Inputs(dataset.arrays if is_plain else samples.stacked())
    return _Inputs(samples.stacked(), samples)


def _score(inputs: _Inputs, outputs: Mapping[str, Array]) -> dict[str, Any]:
    """Labels that do not suit the model cost the run its accuracy, but not its outputs."""
    samples, fault = inputs.labelled, inputs.label_fault
    if samples is not None:
        try:
            predictions = samples.predictions(outputs, len(samples))
            correct = samples.correct([predictions])
        except DataError as error:
            fault = error
        else:
            names = samples.stated_classes or samples.sorted_classes
            confused = confusion(samples.required_labels(), predictions[: samples.count], names)
            return {
                "confusion": confused.model_dump(mode="json"),
                "accuracy": correct / samples.count,
                "correct": correct,
                "labelled": samples.count,
                "notes": [],
            }
    notes = [f"There is no accuracy. {fault}"] if fault else []
    return {"accuracy": None, "correct": None, "labelled": None, "notes": notes}
