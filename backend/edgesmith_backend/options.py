"""Merges a request's options with those of the model and the data sets that it names."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from edgesmith.errors import OptionError
from edgesmith.options import DataOptions, ImportOptions, Options, describe
from edgesmith_backend.schemas.common import require_storable
from edgesmith_backend.tables import Dataset, Model

Kind = TypeVar("Kind", bound=Options)

# These describe one file, and not the model's input.
CSV_DIALECT = ("header", "separator", "decimal")
# For these, absence has a meaning of its own (no conversion, or detect it from the file), so a data set
# that omits one conflicts with a data set that sets it.
_CHANGE_VALUES = ("mean", "scale", "layout", "bgr", "class_order", *CSV_DIALECT)


def stored(options: Options) -> dict[str, Any]:
    _refuse_path(getattr(options, "data_options", options))
    values = options.model_dump(mode="json", exclude_defaults=True)
    try:
        require_storable(values)
    except ValueError as error:
        raise OptionError(f"Bad options: {error}.") from None
    return values


def _refuse_path(options: Options) -> None:
    if isinstance(options, DataOptions) and options.tokenizer:
        raise OptionError(
            'tokenizer cannot be a path here. Upload it as the data set\'s field "tokenizer", or in the zip of '
            "the model or the data."
        )


def from_form(kind: type[Kind], text: str) -> Kind:
    try:
        options = kind.model_validate_json(text)
    except ValidationError as error:
        raise OptionError(f"Bad options: {describe(error)}.") from None
    _refuse_path(options)
    return options


def merge_model_options(model: Model, options: ImportOptions) -> dict[str, Any]:
    """The model's options, overridden by the request's. Dimensions and shapes are overridden name by name."""
    asked = stored(options)
    merged = model.options | asked
    for option, value in model.options.items():
        if isinstance(value, dict):
            merged[option] = value | asked.get(option, {})
        elif not isinstance(value, list) and option in options.model_fields_set and option not in asked:
            del merged[option]  # the request states the default, such as "float32": false
    return merged


def exactly(merged: dict[str, Any]) -> DataOptions:
    """Stored data options with every field stated, so that merging them again adds none of a data set's."""
    return DataOptions.parse(DataOptions().model_dump() | merged)


def merge_data_options(datasets: Sequence[Dataset], options: DataOptions) -> dict[str, Any]:
    """The data sets' options, overridden by the request's. A null in the request clears an option."""
    _refuse_path(options)
    asked = options.model_dump(mode="json", exclude_unset=True)
    merged: dict[str, Any] = {}
    for dataset in datasets:
        merged |= dataset.options
    for name, value in merged.items():
        unstated = None if name in _CHANGE_VALUES else value
        if name not in asked and any(dataset.options.get(name, unstated) != value for dataset in datasets):
            found = " and ".join(f"{d.options.get(name, 'none')} for {d.name}" for d in datasets)
            raise OptionError(
                f"Calibration and validation data are read with the same options, but {name} is {found}. "
                f"Upload one again, or state options.data_options.{name} for both."
            )
    return stored(DataOptions.parse(merged | asked))
