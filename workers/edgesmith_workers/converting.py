"""The work of a conversion: whatever a format writes becomes one file to download."""

import re

import edgesmith
from edgesmith.formats.archive import pack_zip
from edgesmith_workers.orders import ConversionOrder, JobFolder, Result

# Only these go: the dot in `mobilenet_0.25.tflite` is part of its name.
_SUFFIXES = re.compile(r"(\.(onnx|tflite|nnef|nnl|zip|tgz|tar|gz))+$", re.IGNORECASE)


def convert(order: ConversionOrder, folder: JobFolder) -> Result:
    folder.announce(f"Writing {order.format.upper()}")
    place = folder.temporary / "written"
    filename = f"{_SUFFIXES.sub('', order.model.name)}.{order.format}"
    notes = edgesmith.convert(order.model, place / filename, **order.options)
    files = sorted(path for path in place.rglob("*") if path.is_file())
    if files == [place / filename]:
        files[0].replace(folder.converted)
    else:
        pack_zip({file.relative_to(place).as_posix(): file for file in files}, folder.converted)
        filename += ".zip"
    report = {"filename": filename, "size_bytes": folder.converted.stat().st_size, "notes": notes}
    return Result(report=report, summary=report)
