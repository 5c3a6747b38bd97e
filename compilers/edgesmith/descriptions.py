"""Reads the small files that users write: hardware descriptions and budgets."""

import json
import tomllib
from pathlib import Path
from typing import Any

from edgesmith.errors import OptionError

MAX_BYTES = 16 * 2**20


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
    """JSON if its name says so, and else TOML."""
    kind, text = "JSON" if path.suffix.lower() == ".json" else "TOML", read_text(path)
    try:
        table = json.loads(text) if kind == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path} is not {kind}: {error}.") from None
    if not isinstance(table, dict):
        raise OptionError(f"{path} must hold one object.")
    return table


def read_hardware(choice: str, folder: Path = Path()) -> str | dict[str, Any]:
    """A preset's name stays as it is; a JSON, TOML or ADF file becomes the description that it holds."""
    path = Path(choice)
    suffix = path.suffix.lower()
    if suffix == ".adf":
        return {"name": path.stem[:80], "adf": read_text(folder / path)}
    if suffix in (".json", ".toml"):
        return read_table(folder / path)
    if len(path.parts) > 1:
        raise OptionError(f"{choice}: a hardware file's name must end in .json, .toml or .adf.")
    return choice
