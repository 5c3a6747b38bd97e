"""Imports an encoder-decoder model as one graph, which takes a token a run. The encoder's inputs are invariant."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from edgesmith.errors import ModelError, OptionError
from edgesmith.formats import hub
from edgesmith.formats.compose.log_mel import LogMel, log_mel
from edgesmith.formats.onnx.importer import import_model
from edgesmith.formats.onnx.linking import PAST, PRESENT, Linked, link
from edgesmith.ir import Graph
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT
from edgesmith.options import MAX_RANGE, ImportOptions

_FEATURES, _AUDIO = "input_features", "audio"
# For a model with relative positions, which states no limit.
_USUAL_TOKENS = 512


def read(files: hub.EncoderDecoder, options: ImportOptions) -> tuple[Graph, ImportOptions]:
    """Also gives the options with what the model's settings add to them. Their `state` is still to be paired."""
    linked, config = link(files), files.config(hub.CONFIG)
    front_end = _front_end(files, config) if _FEATURES in linked.encoder_inputs else None
    completed, notes = _completed(options, linked, config, front_end)
    graph = import_model(linked.source, completed)
    own = [port for port in graph.inputs if port.name in linked.encoder_inputs]
    sizes = {each.tensor for each in graph.ranges if any(each.name in port.ranges for port in own)}
    inputs = [replace(port, invariant=port in own or port.tensor in sizes) for port in graph.inputs]
    notes.insert(0, f"The encoder is {files.encoder.name}.")
    graph = replace(graph, inputs=inputs, notes=[*notes, *graph.notes])
    return _with_front_end(graph, front_end) if front_end else graph, completed


def _front_end(files: hub.EncoderDecoder, config: dict[str, Any]) -> LogMel | None:
    stated = files.config(hub.PREPROCESSOR)
    if (
        stated.get("feature_extractor_type") != "WhisperFeatureExtractor"
        and config.get("model_type") != "whisper"
    ):
        return None
    try:
        return LogMel.model_validate({"feature_size": config.get("num_mel_bins", 80)} | stated)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f'"{first["loc"][0]}" in its {hub.PREPROCESSOR} is wrong: {first["msg"]}.') from None


def _completed(
    options: ImportOptions, linked: Linked, config: dict[str, Any], front_end: LogMel | None
) -> tuple[ImportOptions, list[str]]:
    shapes = {name: each.shape or [] for name, each in linked.source.inputs.items()}

    def free(name: str, axis: int) -> list[str]:
        return [size for size in shapes.get(name, [])[axis : axis + 1] if isinstance(size, str)]

    dims = {name: size for name, size in options.dims.items() if name not in linked.inner_dimensions}
    notes = []
    for name in free("input_ids", 1):
        if dims.get(name, 1) != 1:
            notes.append(
                f'"{name}" is 1, not {dims[name]}: with a cache, this decoder takes a token at a time.'
            )
        dims[name] = 1
    for axis, size in enumerate((front_end.feature_size, front_end.frames) if front_end else (), 1):
        for name in free(_FEATURES, axis):
            if dims.setdefault(name, size) != size:
                raise OptionError(f'The model\'s front end makes "{name}" {size}. Leave that --dim out.')
    past = list(dict.fromkeys(size for name in shapes if name.startswith(PAST) for size in free(name, 2)))
    # A run's own token takes the position after the past ones.
    halves = (free("encoder_input_ids", 1), "encoder", "source", 1), (past, "decoder", "target", 0)
    for names, half, side, least in halves:
        limit = _positions(config, half, side)
        most = (limit or _USUAL_TOKENS) - 1 + least
        for name in names:
            dims.setdefault(name, f"{least}..{most}")
            low, high = options.dim_ranges.get(name, (least, most))
            if limit and low < most < high:
                dims[name] = f"{low}..{most}"
                notes.append(f'"{name}" ends at {most}, not {high}: the {half} has {limit} positions.')
    # The cross attention's keys and values are no ports any more.
    state = {old: new for old, new in options.state.items() if ".encoder." not in old}
    if not state and any(isinstance(dims[name], str) for name in past):
        state = {f"{PAST}*": f"{PRESENT}*"}
    caches = linked.source.body.outputs[1:] if state and options.outputs else []
    update = {"dims": dims, "state": state, "outputs": [*options.outputs, *caches]}
    return options.model_copy(update=update), notes


def _positions(config: dict[str, Any], half: str, side: str) -> int | None:
    """The most tokens that one half of the model takes. None where positions are relative."""
    own = config[half] if isinstance(config.get(half), dict) else config
    stated = (own.get(name) for name in (f"max_{side}_positions", "max_position_embeddings"))
    return next((count for count in stated if isinstance(count, int) and 1 < count <= MAX_RANGE), None)


def _with_front_end(graph: Graph, settings: LogMel) -> Graph:
    """It takes samples in place of their features."""
    rewriter = Rewriter(graph)
    features = next(port for port in graph.inputs if port.name == _FEATURES)
    samples = rewriter.input(_AUDIO, (features.tensor.shape[0], settings.samples), FLOAT)
    with rewriter.source("log_mel"):
        made = log_mel(rewriter, samples, settings)
    if made.shape != features.tensor.shape:
        raise ModelError(
            f"its {hub.PREPROCESSOR} gives {list(made.shape)}, but the encoder takes {features.source}."
        )
    rewriter.substitute({features.tensor: made})
    audio = replace(rewriter.inputs[-1], sample_rate=settings.sampling_rate, invariant=True)
    inputs = [audio if port is features else port for port in graph.inputs]
    return replace(rewriter.run(lambda node: None), inputs=inputs)
