"""The commands that take a model: inspect, convert and compile."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import edgesmith
from edgesmith.console import Force, Json, print_json, print_notes, print_table, say
from edgesmith.options import DataOptions
from edgesmith.report.limits import ram_bytes
from edgesmith.report.models import GraphInfo, NodeInfo, Report, TensorInfo
from edgesmith.report.sections import BuildSection
from edgesmith.targets.options import tuned_option_names
from edgesmith_cli import placement
from edgesmith_cli import quantisation as flags
from edgesmith_cli.arguments import (
    Bounds,
    Dims,
    Encoder,
    Float32,
    ModelPath,
    Outputs,
    Shapes,
    Signature,
    States,
    hardware_option,
    import_options,
    pins_option,
)
from edgesmith_cli.conclusion import print_conclusion
from edgesmith_cli.file_graph import print_file_graph
from edgesmith_cli.on_device import USUAL_TIMEOUT, DeviceTimeout, On, opened

# Of the nodes of one region.
_MOST_LISTED = 30


def inspect(
    model: ModelPath,
    dim: Dims = None,
    shape: Shapes = None,
    bound: Bounds = None,
    outputs: Outputs = None,
    state: States = None,
    signature: Signature = None,
    float32: Float32 = False,
    encoder: Encoder = None,
    file_graph: Annotated[
        bool, typer.Option("--file-graph", help="List the file's own nodes, also of a model that is refused.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a model's inputs, outputs, operators and size."""
    options = import_options(dim, shape, bound, outputs, state, signature, float32, encoder)
    if file_graph:
        (print_json if as_json else print_file_graph)(edgesmith.file_graph(model, **options))
        return
    report = edgesmith.inspect(model, **options)
    if as_json:
        print_json(report)
        return
    say(
        f"{report.name} ({report.format}): {report.macs:,} MACs, {report.parameters:,} parameters "
        f"in {report.weights_bytes:,} bytes (counted)"
    )
    sides = (("input", report.inputs), ("output", report.outputs))
    print_table([""] * 4, ([side, *_tensor_cells(tensor)] for side, tensors in sides for tensor in tensors))
    say("Operators: " + ", ".join(f"{name} x{count}" for name, count in report.operators.items()))
    for line in _region_lines(report.graph.nodes, report.graph):
        say(line)
    print_notes(report.notes)


def _region_lines(nodes: list[NodeInfo], graph: GraphInfo, depth: int = 0) -> Iterator[str]:
    """Each If and While, with the nodes inside it indented."""
    indent = "    " * depth
    for node in nodes:
        if depth and not node.regions:
            yield f'{indent}{node.op} "{node.name}" {_tensor_cells(graph.tensors[node.output])[1]}'
        for region in node.regions:
            macs = sum(each.macs for each in region.nodes)
            yield f'{indent}{node.op} "{node.name}", {region.role}: {macs:,} MACs{" a step" * (region.runs > 1)}'
            yield from _region_lines(region.nodes[:_MOST_LISTED], graph, depth + 1)
            if len(region.nodes) > _MOST_LISTED:
                yield f"{indent}    and {len(region.nodes) - _MOST_LISTED:,} more, which --json lists"


def _tensor_cells(tensor: TensorInfo) -> list[str]:
    one_scale = len(tensor.scale) == 1
    quant = f"scale {tensor.scale[0]:.6g}, zero point {tensor.zero_point[0]}" if one_scale else ""
    sizes = (
        f"up to {size}" if axis in tensor.varying_axes else str(size)
        for axis, size in enumerate(tensor.shape)
    )
    return [tensor.name, f"{tensor.dtype}[{', '.join(sizes)}]", quant]


def convert(
    model: ModelPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="Ends in .onnx, .nnef or .nnl.")
    ],
    dim: Dims = None,
    shape: Shapes = None,
    bound: Bounds = None,
    outputs: Outputs = None,
    state: States = None,
    signature: Signature = None,
    float32: Float32 = False,
    encoder: Encoder = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model in another format."""
    options = import_options(dim, shape, bound, outputs, state, signature, float32, encoder)
    notes = edgesmith.convert(model, output, force=force, **options)
    if as_json:
        print_json(output=str(output), notes=notes)
        return
    say(f"Wrote {output}")
    print_notes(notes)


@flags.with_data_flags
def compile_model(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The bundle's folder.")],
    target: Annotated[str, typer.Option(help="See `edgesmith doctor`.")] = "cpu",
    dim: Dims = None,
    shape: Shapes = None,
    bound: Bounds = None,
    outputs: Outputs = None,
    state: States = None,
    signature: Signature = None,
    float32: Float32 = False,
    encoder: Encoder = None,
    hardware: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="The processor that the bundle is for.")
    ] = None,
    ram: Annotated[str | None, typer.Option(metavar="BYTES", help="Limit the RAM: 65536, 64K, 1MiB.")] = None,
    flash: Annotated[str | None, typer.Option(metavar="BYTES", help="Limit code plus weights.")] = None,
    threads: Annotated[int, typer.Option(metavar="N", help="Cores that a run may use.")] = 1,
    tune: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Choose kernels by measuring them here, or with --on."),
    ] = None,
    on: On = None,
    device_timeout: DeviceTimeout = USUAL_TIMEOUT,
    tuning: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Repeat a tuned bundle's choices.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The prefix of the C names; by default the file's name.")
    ] = None,
    level: Annotated[
        int,
        typer.Option(
            "-O",
            min=0,
            max=3,
            metavar="0",
            help="-O0: scalar loops without fusion or splitting.",
            show_default=False,
        ),
    ] = 2,
    stream: Annotated[
        str | None,
        typer.Option(metavar="AXIS", help="Take only new frames along this input axis: an index or a name."),
    ] = None,
    stream_frames: Annotated[
        int | None, typer.Option(metavar="N", help="New frames a call; by default the fewest possible.")
    ] = None,
    cache: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="How a decoder keeps its keys and values.")
    ] = "float32",
    partitioner: placement.Partitioner = "mincut",
    pin: placement.Pins = None,
    weights: flags.Weights = None,
    quantize: flags.Quantize = None,
    calibration: flags.Calibration = None,
    validation: flags.Validation = None,
    ranges: flags.Ranges = "mse",
    bias_correction: flags.BiasCorrection = True,
    keep_float: flags.KeepFloat = None,
    max_accuracy_drop: flags.MaxDrop = None,
    metric: flags.Metric = None,
    camera: flags.CameraLayout = None,
    camera_mean: flags.CameraMean = None,
    camera_scale: flags.CameraScale = None,
    *,
    data_options: DataOptions,
    target_values: dict[str, Any],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compile a model into a bundle of standalone code."""
    options = import_options(dim, shape, bound, outputs, state, signature, float32, encoder)
    earlier = edgesmith.Bundle.load(tuning).report.options if tuning else {}
    options |= {
        "hardware": hardware_option(hardware),
        "ram": ram,
        "flash": flash,
        "name": name,
        "threads": threads,
        "tune": tune,
        "optimize": level > 0,
        "stream": stream,
        "stream_frames": stream_frames,
        "cache": cache.lower(),
        "partitioner": partitioner.lower(),
        "pins": pins_option(pin),
    }
    options |= {
        "weights": weights and weights.lower(),
        "quantize": quantize and quantize.lower(),
        "ranges": ranges.lower(),
        "bias_correction": bias_correction,
        "keep_float": keep_float or [],
        "max_accuracy_drop": flags.drop_option(max_accuracy_drop),
        "metric": metric,
        "camera": flags.camera_option(camera, camera_mean, camera_scale, data_options),
        "data_options": data_options,
    }
    options |= target_values | {name: earlier[name] for name in tuned_option_names() if name in earlier}
    with opened(on, device_timeout) as device:
        bundle = edgesmith.compile(
            model, target, calibration=calibration, validation=validation, on=device, **options
        )
        tuned_on = device.info.title if device and tune else None
    bundle.save(output, force=force)
    if as_json:
        print_json(bundle.report)
    else:
        _print_build(bundle.report, output)
        if tuned_on:
            say(
                f"\nTuned on {tuned_on}. To repeat its choices without the device, compile with --tuning {output}."
            )


def _print_times(report: Report) -> None:
    for each in (each for each in report.ranges if each.times):
        has_clock = each.times[0].latency_ms is not None
        rows = ([f"{x.size:,}", f"{x.latency_ms:.4f}" if has_clock else f"{x.cycles:,}"] for x in each.times)
        print_table([each.name, f"{'ms' if has_clock else 'Cycles'} ({each.time_basis})"], rows, right=2)


def _print_build(report: Report, folder: Path) -> None:
    memory, ram = report.memory, ram_bytes(report)
    say(f"Compiled {report.model} for {report.target} ({report.hardware['name']}) into {folder}")
    print_table(
        ["Counted", "Bytes"],
        [
            *([["RAM (arena and core)", f"{ram:,}"]] if ram > memory.arena_bytes else []),
            [f"RAM ({'all regions' if memory.regions else 'arena'})", f"{memory.arena_bytes:,}"],
            *([f"  {x.name}, of {x.capacity_bytes:,}", f"{x.bytes:,}"] for x in memory.regions),
            ["Stack", f"{memory.stack_bytes:,}"],
            ["Weights", f"{memory.weights_bytes:,}"],
            ["Code", f"{memory.code_bytes:,}"],
        ],
        right=1,
    )
    say(f"{report.macs:,} MACs in {len(report.steps)} steps{', at the bounds' * bool(report.ranges)}")
    _print_times(report)
    if decoder := report.decoder:
        text = "--prompt TEXT" if decoder.has_tokenizer else "--tokens 5,77,300"
        command = (
            f"edgesmith generate {shlex.quote(str(folder))} {'--audio FILE' if decoder.sample_rate else text}"
        )
        say(f"It is a decoder, whose cache holds {decoder.capacity:,} tokens. Try: {command}")
    for section in report.sections(BuildSection):
        for line in section.summary():
            say(line)
    if report.placement:
        placement.print_placement(report.placement)
    if report.quantisation:
        flags.print_quantisation(report.quantisation)
    if report.packing and report.packing.matrices:
        flags.print_packing(report.packing)
    print_notes(report.notes)
    print_conclusion(report)
