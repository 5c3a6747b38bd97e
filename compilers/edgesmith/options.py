"""What a user can ask of an import and of a compile. The CLI, the API and the UI all use these."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from edgesmith.errors import OptionError

# How many variants a tunable kernel has. The first is the cost model's choice.
VARIANTS = 4
# The largest size of a ranged dimension.
MAX_RANGE = 2**24
# The key in `bounds` for all nodes that the model does not bound.
EVERY_NODE = "*"
# The file that makes tokens of text, in a model's folder, a data set or a bundle.
TOKENIZER = "tokenizer.json"


def describe(error: ValidationError) -> str:
    """Pydantic's findings on one line."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for item in error.errors()
    )


@contextmanager
def _as_option_error() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise OptionError(f"Bad option: {describe(error)}.") from None


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def __init__(self, /, **values: Any) -> None:
        with _as_option_error():
            super().__init__(**values)

    # Without this mark pydantic calls it for nested options too, whose faults would then lose their paths.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        with _as_option_error():
            return cls.model_validate(values)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else value


Partitioner = Literal["mincut", "bfs", "greedy", "largest"]
Layout = Literal["nhwc", "nchw"]
# One value, or one per channel.
Means = Annotated[list[FiniteFloat], BeforeValidator(_listed), Field(min_length=1)]
Scales = Annotated[list[Annotated[FiniteFloat, Field(gt=0)]], BeforeValidator(_listed), Field(min_length=1)]


class DataOptions(Options):
    """How a data set becomes a model's input: `(value - mean) * scale`, or as it is if neither is stated."""

    mean: Means | None = Field(default=None, description="One value, or one per channel of the model.")
    scale: Scales | None = Field(default=None, description="One value, or one per channel of the model.")
    layout: Layout | None = Field(
        default=None,
        description="The data's layout, if it is not the model's. nhwc has the channels last, also in a signal.",
    )
    resize: Literal["stretch", "crop", "letterbox"] | None = Field(
        default=None,
        title="Resize images",
        description="How images of another size are fitted: whole, their centre, or between grey bars as for YOLO.",
    )
    bgr: bool = Field(
        default=False,
        title="Blue, green, red",
        description="The model takes its colours as blue, green, red.",
    )
    classes: list[str] = Field(
        default=[], title="Class names", description="Class names in the order of the model's scores."
    )
    split: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        default=None,
        description="Of a folder or zip, take only the samples in folders of this name, such as test.",
    )
    label_column: str | None = Field(
        default=None, description="The CSV column with the labels: its name, or its number from 1."
    )
    class_order: Literal["number", "text"] | None = Field(
        default=None,
        description="Whether numbered classes were sorted as 1, 2, 10 or as 1, 10, 2 in training.",
    )
    threshold: FiniteFloat | None = Field(
        default=None, description="A lone score above this is class 1. By default, the model's graph decides."
    )
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = Field(
        default=None, description="Between the cells of a CSV file. By default, it is detected."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None,
        title="Decimal mark",
        description="A CSV file's decimal mark. The other mark may then group thousands.",
    )
    header: Literal["yes", "no", "ignore"] | None = Field(
        default=None,
        title="Header row",
        description="Whether a CSV file's first row names its columns. With ignore, they count by place.",
    )
    columns: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(
        default=[],
        description="The CSV columns that the model takes, in its order: names, or numbers from 1. Where they are "
        "a signal's channels, rows are cut into windows.",
    )
    hop: Annotated[int, Field(gt=0, lt=2**31)] | None = Field(
        default=None,
        description="Rows or audio samples from one window to the next. By default, a whole window.",
    )
    pad: bool = Field(
        default=False,
        title="Pad short recordings",
        description="Fill a recording that is shorter than a window with zeros.",
    )
    sample_rate: Annotated[int, Field(ge=100, le=768_000)] | None = Field(
        default=None,
        title="Sample rate, Hz",
        description="The rate in Hz at which the model takes audio, if it does not state that.",
    )
    # A path of this machine, so it is neither recorded nor sent. A server is sent the file.
    tokenizer: SkipJsonSchema[Path | None] = Field(default=None, exclude=True)

    @property
    def normalises(self) -> bool:
        return self.mean is not None or self.scale is not None

    def for_header(self) -> "DataOptions":
        """Only those that a compile takes when it reads no data."""
        return DataOptions(classes=self.classes, sample_rate=self.sample_rate, tokenizer=self.tokenizer)

    def for_labels(self, labels: Sequence[str]) -> Self:
        """A model that gives its labels as text knows its classes, and their order, best."""
        return self.model_copy(update={"classes": list(labels)}) if labels else self


class Camera(Options):
    """The bundle takes uint8 pixels, and itself gives the model (pixel - mean) * scale."""

    layout: Layout = "nhwc"
    mean: Means = Field(default=[0.0], description="One value, or one per channel.")
    scale: Scales = Field(default=[1.0], description="One value, or one per channel.")


def _bytes(value: object) -> object:
    """K, M and G are powers of 1024, with or without B or iB, as in linker scripts and data sheets."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"0x[0-9a-f]{1,12}", text):
        return int(text, 16)
    found = re.fullmatch(r"(\d{1,3}(?:[,_]\d{3}){1,3}|\d{1,12})(?:(\.\d+)? *([kmg])i?)? *(?:b|bytes)?", text)
    if not found:
        raise ValueError(f'"{value}" is not a size; write it like 65536, 64K or 1.5MiB')
    whole, fraction, unit = found.groups("")
    return int(float(re.sub("[,_]", "", whole) + fraction) * 1024 ** " kmg".index(unit or " "))


Size = Annotated[PositiveInt, BeforeValidator(_bytes, json_schema_input_type=int | str)]


def parse_percentage(value: object) -> float | None:
    """The share that text such as "2.5%" stands for. None for anything else."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", value) if isinstance(value, str) else None
    return float(found[1]) / 100 if found else None


METRICS = ("f1", "auc", "mae", "rmse", "map", "map50", "miou", "cosine", "agreement", "relative-error")


def parse_metric(name: object) -> str:
    """Letter case, dashes and underscores do not count."""
    plain = re.sub(r"[-_@ ]", "", str(name).lower())
    if top := re.fullmatch(r"top([1-9]\d{0,5})", plain):
        return f"top-{top[1]}"
    known = {each.replace("-", ""): each for each in METRICS}
    known |= {"accuracy": "top-1", "meanerror": "mae", "meaniou": "miou"}
    if plain not in known:
        raise ValueError(
            f'there is no metric "{name}"; choose from top-1, top-5 and so on, {", ".join(METRICS)}'
        )
    return known[plain]


Metric = Annotated[str, BeforeValidator(parse_metric)]


class ScoringOptions(Options):
    metric: Metric | None = Field(
        default=None,
        description=f"top-K, {', '.join(METRICS)}. By default, what suits the labels or, without any, nearness "
        "to the float model.",
    )


def _size_or_range(value: object) -> object:
    """A range is kept as "LOW..HIGH". Python may give it as a pair."""
    if isinstance(value, tuple | list):
        value = "..".join(map(str, value))
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, int) and value < 1:
        raise ValueError(f"a size must be 1 or more, not {value}; a range, such as 0..511, may start at 0")
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"\s*(\d{1,12})\s*\.\.\s*(\d{1,12})\s*", value)
    if not found:
        raise ValueError(f'"{value}" is neither a size nor a range; write it like 224 or 1..256')
    low, high = map(int, found.groups())
    if low > high or not 0 < high <= MAX_RANGE:
        raise ValueError(f"the range {low}..{high} must end at or after its start, from 1 to {MAX_RANGE:,}")
    return high if low == high else f"{low}..{high}"


SizeOrRange = Annotated[
    PositiveInt | Annotated[str, Field(pattern=r"^\d+\.\.\d+$")], BeforeValidator(_size_or_range)
]


class ImportOptions(Options):
    """How to turn a model file into a statically shaped graph."""

    dims: dict[str, SizeOrRange] = Field(
        default={},
        title="Dimension",
        description="Sizes of free dimensions, by name or as INPUT:AXIS. With a range, such as 1..256, each run "
        "chooses the size.",
        examples=[{"height": 224}],
    )
    shapes: dict[str, list[NonNegativeInt]] = Field(
        default={},
        title="Input shape",
        description="Whole shapes, by input name. They also pin other inputs' dimensions of the same names.",
        examples=[{"image": [1, 3, 224, 224]}],
    )
    bounds: dict[str, Annotated[int, Field(gt=0, lt=2**31)]] = Field(
        default={},
        title="Node bound",
        description="The most steps of a loop, or the largest size that depends on the data, by the name of "
        'the node or of its output. "*" is for all that the model does not bound.',
        examples=[{"loop": 100}],
    )
    outputs: list[str] = Field(
        default=[],
        title="Cut at",
        description="Cut the model at these tensors.",
        examples=[["boxes", "scores"]],
    )
    state: dict[str, str] = Field(
        default={},
        description="Inputs that are kept between runs, each with the output that feeds it. They start at "
        "zero, and both become internal. A * stands for the same text on both sides. An input with a range "
        "is a cache: it starts empty, and grows.",
        examples=[{"h_in": "h_out"}, {"past_key_values.*": "present.*"}],
    )
    encoder: str | None = Field(
        default=None,
        max_length=1000,
        description="Of an encoder-decoder model: the encoder's file in the decoder's folder, if it is not "
        "encoder_model.onnx.",
        examples=["encoder_model_quantized.onnx"],
    )
    signature: str | None = Field(
        default=None,
        max_length=200,
        description="TFLite: the signature to import, if not serving_default.",
        examples=["decode"],
    )
    float32: bool = Field(
        default=False,
        title="Compute float64 in float32",
        description="Compute float64 tensors in float32, which is less exact.",
    )

    @property
    def dim_sizes(self) -> dict[str, int]:
        """The dimensions that are pinned."""
        return {name: size for name, size in self.dims.items() if isinstance(size, int)}

    @property
    def dim_ranges(self) -> dict[str, tuple[int, int]]:
        ends = {name: size.split("..") for name, size in self.dims.items() if isinstance(size, str)}
        return {name: (int(low), int(high)) for name, (low, high) in ends.items()}


@dataclass(frozen=True)
class Flag:
    """Hints on a target's own option, given as `Annotated[str, Flag(metavar="NAME")]`."""

    metavar: str = ""
    tuned: bool = False  # it has no flag: tuning sets it, and `--tuning DIR` copies it from an earlier bundle
    harmless: bool = False  # it only permits something, so other targets ignore it and do not refuse it


# These have no effect without `quantize`.
QUANTISATION_OPTIONS = ("ranges", "bias_correction", "keep_float", "max_accuracy_drop", "metric", "camera")


class CompileOptions(ScoringOptions, ImportOptions):
    """Everything but the model and the target that decides a bundle's bytes. A target adds its own in a subclass."""

    hardware: str | dict[str, Any] | None = Field(
        default=None,
        description="A preset's name or a hardware description; on a server, also a saved machine, as NAME or "
        "NAME@VERSION. Never a path.",
    )
    name: str | None = Field(
        default=None,
        title="C prefix",
        pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$",
        description="Of the bundle's C names and files: a letter, then letters, digits or underscores. By default, "
        "from the model's file name.",
    )
    ram: Size | None = Field(
        default=None, title="Fit in RAM", description="The most bytes for the arena: 65536, 64K, 1MiB."
    )
    flash: Size | None = Field(
        default=None, title="Fit in flash", description="The most bytes for code plus weights."
    )
    threads: int = Field(
        default=1, ge=1, le=64, description="Cores, or hardware threads, that a run may use."
    )
    tune: float | None = Field(
        default=None,
        title="Tuning time",
        gt=0,
        le=3600,
        description="Spend about this many seconds choosing kernels by measurement.",
    )
    tuning: dict[str, Annotated[int, Field(ge=0, lt=VARIANTS)]] = Field(
        default={},
        title="Repeat a tuning",
        description="Each layer's kernel variant, as an earlier tuned build's options hold it.",
    )
    optimize: bool = Field(
        default=True, title="Optimise", description="Without it, the baseline: plain scalar loops."
    )
    stream: int | Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        default=None,
        title="Stream along",
        description="The input's time axis, by index or name. A call then takes only new frames along it.",
    )
    stream_frames: PositiveInt | None = Field(
        default=None,
        title="New frames a call",
        description="The new frames of a call. By default, the fewest that the strides allow.",
    )
    cache: Literal["float32", "float16", "int8"] = Field(
        default="float32",
        title="Key and value cache",
        description="How a decoder keeps its keys and values. float32 is exact; int8 has a scale per token and head.",
    )

    partitioner: Partitioner = Field(default="mincut", description="How an accelerator's nodes are chosen.")
    pins: dict[str, str] = Field(
        default={},
        title="Pin to a device",
        description="Source nodes, each with the device that must run it: cpu or the target.",
        examples=[{"softmax": "cpu"}],
    )

    weights: Literal["int8", "int4"] | None = Field(
        default=None,
        title="Pack weights",
        description="Store float weights as integers by blocks of 32. The arrays keep their types, and calibration "
        "data is optional.",
    )
    quantize: Literal["auto", "int8", "int16"] | None = Field(
        default=None,
        title="Quantise",
        description="Needs calibration data. auto is int8, with finer layers where that errs too much.",
    )
    ranges: Literal["mse", "minmax"] = Field(
        default="mse", description="An activation's range: that of least squared error, or all that was seen."
    )
    bias_correction: bool = Field(default=True, description="Round weights so that their errors cancel.")
    keep_float: list[str] = Field(default=[], description="Source nodes that are not quantised.")
    max_accuracy_drop: float | None = Field(
        default=None,
        title="Largest accuracy drop",
        ge=0,
        lt=1,
        description="Keep layers float until the metric worsens no more: 0.01 is a point.",
    )
    camera: Camera | None = None
    data_options: DataOptions = Field(
        default=DataOptions(),
        title="Reading the data",
        description="For calibration and validation data. The header gets its classes.",
    )

    @classmethod
    def of(cls, options: "CompileOptions") -> Self:
        """The options as a target's own model. Any field that they lack has its default."""
        return options if isinstance(options, cls) else cls.parse(dict(options))

    @property
    def has_budget(self) -> bool:
        return bool(self.ram or self.flash)

    @property
    def unrolling_flag(self) -> str:
        """A target's flag, if it is given, for a form of bundle that has no control flow."""
        return ""

    @model_validator(mode="after")
    def _check_quantisation(self) -> Self:
        if self.quantize and self.weights:
            raise ValueError("--quantize makes the weights integers too, so it cannot be given --weights")
        if self.quantize:
            return self
        for name in QUANTISATION_OPTIONS:
            is_taken = self.weights and name == "keep_float"
            if not is_taken and getattr(self, name) != CompileOptions.model_fields[name].default:
                raise ValueError(f"--{name.replace('_', '-')} has no effect without --quantize")
        for name, value in () if self.weights else self.data_options.for_header():
            if getattr(self.data_options, name) != value:
                raise ValueError(f"--{name.replace('_', '-')} has no effect without --quantize")
        return self

    @model_validator(mode="after")
    def _check_stream(self) -> Self:
        if self.stream_frames and self.stream is None:
            raise ValueError("--stream-frames has no effect without --stream")
        return self

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if not self.optimize and (self.ram or self.threads > 1):
            raise ValueError("-O0 neither fuses nor splits, so it cannot be given --ram or --threads")
        if self.tune and (self.tuning or not self.optimize):
            raise ValueError("--tune cannot be combined with --tuning or -O0")
        return self
