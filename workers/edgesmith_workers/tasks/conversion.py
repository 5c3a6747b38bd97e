"""A conversion: writes a model in another format, as one file to download (a zip if the format has several)."""

import re
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.formats.archive import pack_zip
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result

# Only known suffixes are stripped: the first dot in `mobilenet_0.25.tflite` is part of the name.
_SUFFIXES = re.compile(r"(\.(onnx|tflite|nnef|nnl|zip|tgz|tar|gz))+$", re.IGNORECASE)


def convert_model(
    folder: JobFolder, model: Path, format: str, options: dict[str, Any], converted_file: Path
) -> Result:
    folder.log_stage(f"Writing {format.upper()}")
    written = folder.temporary / "written"
    filename = f"{_SUFFIXES.sub('', model.name)}.{format}"
    notes = edgesmith.convert(model, written / filename, **options)
    files = sorted(path for path in written.rglob("*") if path.is_file())
    if files == [written / filename]:
        files[0].replace(converted_file)
    else:
        pack_zip({file.relative_to(written).as_posix(): file for file in files}, converted_file)
        filename += ".zip"
    report = {"filename": filename, "size_bytes": converted_file.stat().st_size, "notes": notes}
    return Result(report=report, summary=report)
