"""Flags that several commands share, and how their text becomes options."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from edgesmith.descriptions import read_hardware
from edgesmith.errors import OptionError
from edgesmith.name_lists import split_names
from edgesmith.options import EVERY_NODE

T = TypeVar("T")
Command = Callable[..., None]

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX, TFLite, NNEF or NNL model.")]
BundlePath = Annotated[Path, typer.Argument(metavar="DIR", help="A bundle's folder, or its zip file.")]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="Pin a free dimension, or give it a range: NAME=LOW..HIGH."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT=1x3x224x224", help="Give an input's whole shape."),
]
Bounds = Annotated[
    list[str] | None,
    typer.Option(
        "--bound",
        metavar="NODE=N",
        help="Bound a loop or a size that depends on the data. N alone: all that the model does not bound.",
    ),
]
Outputs = Annotated[
    list[str] | None, typer.Option("--outputs", metavar="A,B", help="Cut the model at these tensors.")
]
States = Annotated[
    list[str] | None,
    typer.Option("--state", metavar="INPUT=OUTPUT", help="Keep an input between runs, fed by an output."),
]
Signature = Annotated[
    str | None, typer.Option(metavar="NAME", help="TFLite: the signature to import, if not serving_default.")
]
Encoder = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A decoder's encoder, if it is not the encoder_model.onnx beside it."),
]
Float32 = Annotated[bool, typer.Option("--float32", help="Compute float64 tensors in float32.")]


def expand_parameter(
    command: Command, name: str, flags: Iterable[inspect.Parameter], read: Callable[..., Any]
) -> Command:
    """Shows Typer the flags in place of one parameter. The command gets what `read` makes of their values."""
    added = {flag.name: flag for flag in flags}

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        value = read(**{flag: values.pop(flag) for flag in added})
        command(**values, **{name: value})

    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (added.values() if own.name == name else [own])
    ]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


def import_options(
    dims: Dims,
    shapes: Shapes,
    bounds: Bounds,
    outputs: Outputs,
    states: States,
    signature: Signature,
    float32: Float32,
    encoder: Encoder = None,
) -> dict[str, Any]:
    return {
        "dims": _pairs(dims, "--dim", "height=224", _size_or_range),
        "shapes": _pairs(shapes, "--shape", "image=1x3x224x224", _shape),
        "bounds": _pairs([_for_every_node(text) for text in bounds or ()], "--bound", "boxes=100", int),
        "outputs": [name for names in outputs or () for name in split_names(names) if name],
        "state": _pairs(states, "--state", "state_in=state_out", str),
        "signature": signature,
        "float32": float32,
        "encoder": encoder and str(encoder),
    }


def pins_option(pins: list[str] | None) -> dict[str, str]:
    return _pairs(pins, "--pin", "conv1=cpu", str.lower)


def hardware_option(choice: str | None) -> str | dict[str, Any] | None:
    return None if choice is None else read_hardware(choice)


def _for_every_node(text: str) -> str:
    return f"{EVERY_NODE}={text}" if text.strip().isdecimal() else text


def _size_or_range(text: str) -> int | str:
    return text if ".." in text else int(text)


def _shape(text: str) -> list[int]:
    return [int(size) for size in re.split("[xX×,]", text.strip("[]() "))]


def _pairs(texts: list[str] | None, flag: str, example: str, parse: Callable[[str], T]) -> dict[str, T]:
    pairs = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            if not name or not value:
                raise ValueError
            pairs[name] = parse(value)
        except ValueError:
            raise OptionError(f'{flag} cannot take "{text}". Write it like {flag} {example}.') from None
    return pairs
