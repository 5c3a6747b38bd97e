"""A build: compiles a model for one target, and writes its bundle and source map."""

import zipfile
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import edgesmith
from edgesmith.codegen.source_map import SourceSpan, is_source, source_map
from edgesmith.report.limits import flash_bytes, offloaded_share, ram_bytes
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result
from edgesmith_workers.tasks.objects import save_objects

_SPANS = TypeAdapter(list[SourceSpan])


def build_bundle(
    folder: JobFolder,
    model: Path,
    target: str,
    options: dict[str, Any],
    calibration: Path | None,
    validation: Path | None,
    bundle_file: Path,
    source_map_file: Path,
    objects_file: Path,
) -> Result:
    folder.log_stage("Reading the model")
    bundle = edgesmith.compile(
        model, target=target, calibration=calibration, validation=validation, **options
    )
    folder.log_stage("Packing the bundle")
    bundle_file.write_bytes(bundle.to_zip())
    report = bundle.report
    if report.decoder:
        save_objects(folder, objects_file)
    with zipfile.ZipFile(bundle_file) as archive:
        files = {name: archive.read(name) for name in report.files if is_source(name)}
    source_map_file.write_bytes(_SPANS.dump_json(source_map(files, report)))
    compared = report.quantisation.accuracy if report.quantisation else None
    scored = report.quantisation.score if report.quantisation else None
    summary = report.memory.model_dump(include={"arena_bytes", "weights_bytes", "code_bytes"}) | {
        "macs": report.macs,
        "ram_bytes": ram_bytes(report),
        "flash_bytes": flash_bytes(report),
        "hardware": report.hardware.get("name"),
        "offloaded": offloaded_share(report),
        "accuracy": compared.int8_accuracy if compared else None,
        "score": scored.quantised_score.model_dump(mode="json") if scored else None,
        "limit": report.advice and report.advice.limit,
        "fidelity": report.fidelity and report.fidelity.model_dump(mode="json"),
    }
    return Result(report=report.model_dump(mode="json"), summary=summary)
