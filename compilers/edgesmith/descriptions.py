"""Reads the small files that users write: hardware descriptions and budgets."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from edgesmith.errors import OptionError

MAX_BYTES = 16 * 2**20
ADF = ".adf"
HARDWARE_SUFFIXES = (".json", ".toml", ADF)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise OptionError(f"{path} is larger than {MAX_BYTES // 2**20} MiB, the limit for such a file.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise OptionError(f"{path} is not text in UTF-8: {error}.") from None


def read_table(path: Path) -> dict[str, Any]:
    return parse_table(str(path), read_text(path))


def parse_table(filename: str, text: str) -> dict[str, Any]:
    """JSON if its name says so, and else TOML."""
    kind = "JSON" if filename.lower().endswith(".json") else "TOML"
    try:
        table = json.loads(text) if kind == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{filename} is not {kind}: {error}.") from None
    if not isinstance(table, dict):
        raise OptionError(f"{filename} must hold one object.")
    return table


def parse_hardware(filename: str, text: str) -> dict[str, Any]:
    """The description that a JSON, TOML or ADF file holds."""
    _check_suffix(filename)
    if filename.lower().endswith(ADF):
        return {"name": Path(filename).stem[:80], "adf": text}
    return parse_table(filename, text)


def read_hardware_file(path: Path) -> dict[str, Any]:
    _check_suffix(str(path))
    return parse_hardware(str(path), read_text(path))


def read_hardware(choice: str, folder: Path = Path()) -> str | dict[str, Any]:
    """A name stays as it is, and a file becomes the description that it holds."""
    is_file = Path(choice).suffix.lower() in HARDWARE_SUFFIXES or len(Path(choice).parts) > 1
    return read_hardware_file(folder / choice) if is_file else choice


def split_version(reference: str) -> tuple[str, int | None]:
    """A machine that a server keeps is NAME for its newest version, or NAME@2 for its second."""
    found = re.fullmatch(r"(.*)@([0-9]{1,9})", reference)
    return (found[1], int(found[2])) if found else (reference, None)


def _check_suffix(filename: str) -> None:
    if not filename.lower().endswith(HARDWARE_SUFFIXES):
        raise OptionError(f"{filename}: a hardware file's name must end in .json, .toml or .adf.")
