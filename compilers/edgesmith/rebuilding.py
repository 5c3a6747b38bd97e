"""Makes a bundle again from its manifest, and proves that it is the same."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from edgesmith import api, formats
from edgesmith.bundle import Bundle
from edgesmith.bundle.manifest import MANIFEST, Manifest, Origin, read_manifest, with_manifest
from edgesmith.datasets import Data
from edgesmith.descriptions import read_text
from edgesmith.errors import EdgesmithError, OptionError
from edgesmith.options import TOKENIZER, ImportOptions
from edgesmith.targets.options import parse_options


class DifferenceError(EdgesmithError):
    """The bundle that was made again is not the one that the manifest describes."""

    exit_status = 1


def rebuild(
    manifest: str | PathLike[str],
    model: str | PathLike[str],
    *,
    calibration: Data | None = None,
    validation: Data | None = None,
) -> Bundle:
    """Makes a bundle again from its folder or its manifest.json. Raises unless every file has the same bytes."""
    path = Path(manifest) / MANIFEST if Path(manifest).is_dir() else Path(manifest)
    wanted = read_manifest(read_text(path), str(path))
    parse_options(wanted.target, wanted.options)
    imported = formats.load(model, ImportOptions.parse(wanted.origin.import_options), with_digest=True)
    loaded = replace(imported, name=wanted.model_name)
    _check_origin(wanted.origin, api.origin_of(loaded, calibration, validation))
    options = {
        name: value for name, value in wanted.options.items() if name not in ImportOptions.model_fields
    }
    options["hardware"] = wanted.hardware
    if TOKENIZER in wanted.files and (path.parent / TOKENIZER).is_file():
        options["data_options"] = options.get("data_options", {}) | {"tokenizer": path.parent / TOKENIZER}
    build = api.compile(
        loaded, wanted.target, calibration=calibration, validation=validation, **options
    ).build
    files = {name: x for name, x in build.files.items() if name != TOKENIZER or name in wanted.files}
    build = replace(build, files=files, report=build.report.model_copy(update={"options": wanted.options}))
    build = with_manifest(build, wanted.origin)
    _check_files(wanted, read_manifest(build.files[MANIFEST], MANIFEST))
    return Bundle(build)


def _check_origin(wanted: Origin, given: Origin) -> None:
    for part in ("model", "calibration", "validation"):
        if (digest := getattr(wanted, part)) and digest != getattr(given, part):
            flag = "MODEL" if part == "model" else f"--{part}"
            if part != "model" and getattr(given, part) is None:
                raise OptionError(
                    f"The bundle was made with {part} data, which it does not hold. Give {flag} the path of the "
                    f"same data, whose SHA-256 is {digest}."
                )
            raise OptionError(
                f"The bundle was made from another {part}: {flag} must have the SHA-256 {digest}."
            )


def _check_files(wanted: Manifest, made: Manifest) -> None:
    differing = sorted({name for name, _ in wanted.files.items() ^ made.files.items()})
    if not differing:
        return
    cause = ""
    if (wanted.edgesmith_version, wanted.toolchain) != (made.edgesmith_version, made.toolchain):
        cause = (
            f" It was made by Edgesmith {wanted.edgesmith_version} with {wanted.toolchain}, and this is "
            f"{made.edgesmith_version} with {made.toolchain}."
        )
    elif wanted.options.get("quantize"):
        cause = " Calibration sums floats, whose last bits can differ from one processor to another."
    raise DifferenceError(f"The bundle came out different in {', '.join(differing)}.{cause}", files=differing)
