"""The flags for data sets and quantisation, and the printing of what quantisation cost."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from edgesmith.console import print_table, say
from edgesmith.errors import OptionError
from edgesmith.name_lists import split_names
from edgesmith.options import METRICS, DataOptions, parse_percentage
from edgesmith.report.packing import PackingReport
from edgesmith.report.quantisation import QuantisationReport
from edgesmith.report.score import is_nearness
from edgesmith_cli.arguments import Command, expand_parameter

SHOWN_LAYERS, SHOWN_RAISED = 10, 3
_MARK_NAMES = {
    ",": "comma",
    ";": "semicolon",
    "\t": "tab",
    "\\t": "tab",
    "|": "bar",
    " ": "space",
    ".": "point",
}


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


Mean = Annotated[str | None, _flag("--mean", "M[,M,M]", "Data: the model is given (value - mean) * scale.")]
Scale = Annotated[str | None, _flag("--scale", "S[,S,S]", "Data: see --mean. May be a fraction: 1/255.")]
Layout = Annotated[str | None, _flag("--layout", "nhwc|nchw", "Data: its layout, if not the model's.")]
Resize = Annotated[
    str | None, _flag("--resize", "stretch|crop|letterbox", "Data: how to fit images of another size.")
]
Bgr = Annotated[bool, typer.Option("--bgr", help="Data: the model takes blue, green, red.")]
Classes = Annotated[
    str | None, _flag("--classes", "A,B", 'Data: class names in the model\'s order. Quote a comma: "a, b",c.')
]
Split = Annotated[str | None, _flag("--split", "NAME", "Data: only its folders of this name, such as test.")]
LabelColumn = Annotated[str | None, _flag("--label-column", "NAME|N", "Data: the CSV column of labels.")]
ClassOrder = Annotated[
    str | None, _flag("--class-order", "number|text", "Data: how numbered classes were sorted in training.")
]
Threshold = Annotated[str | None, _flag("--threshold", "T", "Data: a lone score above this is class 1.")]
Separator = Annotated[
    str | None, _flag("--separator", "NAME", "CSV: comma, semicolon, tab, bar or space, if it is unclear.")
]
Decimal = Annotated[str | None, _flag("--decimal", "point|comma", "CSV: the decimal mark, if it is unclear.")]
Header = Annotated[
    str | None, _flag("--header", "yes|no|ignore", "CSV: whether the first row names the columns.")
]
Columns = Annotated[
    str | None,
    _flag("--columns", "A,B,C", "CSV: the columns that the model takes, such as a log's channels."),
]
Hop = Annotated[
    int | None, _flag("--hop", "N", "Recordings: steps between windows; by default a whole window.")
]
Pad = Annotated[bool, typer.Option("--pad", help="Recordings: fill one that is too short with zeros.")]
SampleRate = Annotated[
    int | None, _flag("--sample-rate", "HZ", "Audio: the model's rate, if it does not state one.")
]
Tokenizer = Annotated[
    Path | None, _flag("--tokenizer", "FILE", "Text: a tokenizer.json, if none is beside the model or data.")
]

Weights = Annotated[
    str | None, _flag("--weights", "int8|int4", "Pack float weights by blocks; --calibration is optional.")
]
Quantize = Annotated[
    str | None, _flag("--quantize", "auto|int8|int16", "Quantise a float model; needs --calibration.")
]
Calibration = Annotated[
    Path | None, _flag("--calibration", "DATA", "Typical inputs: .npz, .npy, CSV, images, audio, text.")
]
Validation = Annotated[Path | None, _flag("--validation", "DATA", "Labelled samples to count accuracy on.")]
Ranges = Annotated[str, _flag("--ranges", "mse|minmax", "How the range of each activation is chosen.")]
BiasCorrection = Annotated[bool, typer.Option(help="Round weights so that their errors cancel.")]
KeepFloat = Annotated[
    list[str] | None, _flag("--keep-float", "NODE", "Leave a layer float; may be repeated.")
]
MaxDrop = Annotated[
    str | None, _flag("--max-accuracy-drop", "0.01|1%", "Keep layers float until the metric worsens no more.")
]
Metric = Annotated[
    str | None, _flag("--metric", "NAME", f"top-K, {', '.join(METRICS)}. By default, what suits the data.")
]
CameraLayout = Annotated[
    str | None, _flag("--camera", "nhwc|nchw", "The C input is uint8 pixels, laid out so.")
]
CameraMean = Annotated[str | None, _flag("--camera-mean", "M[,M,M]", "By default --mean, or 0.")]
CameraScale = Annotated[str | None, _flag("--camera-scale", "S[,S,S]", "By default --scale, or 1.")]


def _read_data_flags(
    mean: Mean = None,
    scale: Scale = None,
    layout: Layout = None,
    resize: Resize = None,
    bgr: Bgr = False,
    classes: Classes = None,
    split: Split = None,
    class_order: ClassOrder = None,
    threshold: Threshold = None,
    label_column: LabelColumn = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    columns: Columns = None,
    hop: Hop = None,
    pad: Pad = False,
    sample_rate: SampleRate = None,
    tokenizer: Tokenizer = None,
) -> DataOptions:
    return DataOptions.parse(
        {
            "mean": _numbers(mean, "--mean"),
            "scale": _numbers(scale, "--scale"),
            "layout": _choice(layout),
            "resize": _choice(resize),
            "bgr": bgr,
            "classes": split_names(classes),
            "split": split,
            "class_order": _choice(class_order),
            "threshold": None if threshold is None else _number(threshold, "--threshold"),
            "label_column": label_column,
            "separator": _choice(separator),
            "decimal": _choice(decimal),
            "header": _choice(header),
            "columns": split_names(columns),
            "hop": hop,
            "pad": pad,
            "sample_rate": sample_rate,
            "tokenizer": tokenizer,
        }
    )


def with_data_flags(command: Command) -> Command:
    """Replaces the command's parameter `data_options` with the data flags."""
    flags = inspect.signature(_read_data_flags).parameters.values()
    return expand_parameter(command, "data_options", flags, _read_data_flags)


def camera_option(
    layout: CameraLayout, mean: CameraMean, scale: CameraScale, data: DataOptions
) -> dict[str, Any] | None:
    if layout is None:
        if mean or scale:
            raise OptionError("--camera-mean and --camera-scale need --camera nhwc or --camera nchw.")
        return None
    return {
        "layout": layout.lower(),
        "mean": _numbers(mean, "--camera-mean") or data.mean or 0,
        "scale": _numbers(scale, "--camera-scale") or data.scale or 1,
    }


def drop_option(text: MaxDrop) -> float | None:
    if text is None:
        return None
    share = parse_percentage(text) if "%" in text else _number(text, "--max-accuracy-drop")
    if share is None or not 0 <= share < 1:
        raise OptionError(f'--max-accuracy-drop cannot take "{text}". Write one point as 0.01 or 1%.')
    return share


def print_quantisation(report: QuantisationReport) -> None:
    if not report.layers:
        kept = report.raised or report.chosen_float
        say(
            "\nEvery layer stays float, for accuracy."
            if kept
            else "\nThe model has no float layer left to quantise."
        )
        return
    integers = "integers" if report.dtype == "mixed" else report.dtype
    say(
        f"\nQuantised on {report.calibration_samples:,} samples: {report.int8_macs:,} MACs in {integers}, "
        f"{report.float_macs:,} in float. The noisiest of {len(report.layers)} layers ({report.basis}):"
    )
    rows = (
        [
            layer.name,
            layer.op,
            _decibels(layer.snr_db),
            _decibels(layer.cumulative_snr_db),
            f"{layer.saturation:.3%}",
        ]
        for layer in report.layers[:SHOWN_LAYERS]
    )
    print_table(["Layer", "Operator", "SNR, alone", "SNR, so far", "Saturated"], rows, right=3)
    say("Outputs: " + ", ".join(f"{output.name} {_decibels(output.snr_db)}" for output in report.outputs))
    macs = report.int8_macs + report.float_macs or 1
    for dtype in dict.fromkeys(layer.dtype for layer in report.raised):
        raised = sorted((each for each in report.raised if each.dtype == dtype), key=lambda each: -each.macs)
        # One source node may make several layers.
        named = list(dict.fromkeys(layer.name for layer in raised))
        names = ", ".join(named[:SHOWN_RAISED])
        more = f" and {len(named) - SHOWN_RAISED} more" * (len(named) > SHOWN_RAISED)
        say(
            f"In {dtype} for accuracy, with {sum(each.macs for each in raised) / macs:.0%} of the MACs: {names}{more}"
        )
    if report.chosen_float and not report.raised:
        say("Kept float for accuracy: " + ", ".join(report.chosen_float))
    if compared := report.score:
        before, after = compared.float_score, compared.quantised_score
        figures = f"{after}" if is_nearness(after.metric) else f"float {before}, {report.dtype} {after}"
        say(f"{after.title}: {figures}, on {after.samples:,} samples ({after.basis}).\n{compared.method}")
    if accuracy := report.accuracy:
        say(
            f"Accuracy: float {accuracy.float_accuracy:.2%}, {report.dtype} {accuracy.int8_accuracy:.2%}; they agree "
            f"on {accuracy.agreement:.2%} of {accuracy.samples:,} samples ({accuracy.basis}).\n"
            f"{accuracy.method}"
        )


def print_packing(report: PackingReport) -> None:
    say(f"\n{report.summary()} The noisiest ({report.basis}):")
    rows = (
        [x.name, " x ".join(map(str, x.shape)), _decibels(x.snr_db)] for x in report.matrices[:SHOWN_LAYERS]
    )
    print_table(["Layer", "Weights", "SNR"], rows, right=2)


def _decibels(ratio: float | None) -> str:
    return "exact" if ratio is None else f"{ratio:.1f} dB"


def _choice(text: str | None) -> str | None:
    return text and _MARK_NAMES.get(text, text.lower())


def _numbers(text: str | None, flag: str) -> list[float] | None:
    return None if text is None else [_number(part, flag) for part in text.strip("[]() ").split(",")]


def _number(text: str, flag: str) -> float:
    above, slash, below = text.partition("/")
    try:
        return float(above) / float(below if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise OptionError(f'{flag} cannot take "{text}". Write a number like 0.5 or 1/255.') from None
