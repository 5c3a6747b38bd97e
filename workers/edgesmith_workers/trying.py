"""The work of a trial: one sample through a bundle, and through its source model in the interpreter."""

from dataclasses import replace

import numpy as np

import edgesmith
from edgesmith.api import fit_to_bundle
from edgesmith.datasets import DataOptions, Samples
from edgesmith.datasets.listing import is_picture
from edgesmith.errors import DataError
from edgesmith.ir import Array, Graph
from edgesmith.ir.interpreter import interpret
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize.running import decode, encode
from edgesmith.report.classes import TrialReport, top_scores
from edgesmith.report.models import TensorInfo
from edgesmith_workers.orders import JobFolder, Result, TrialOrder


def try_sample(order: TrialOrder, folder: JobFolder) -> Result:
    folder.announce("Preparing the sample")
    bundle = edgesmith.Bundle.from_zip(order.bundle)
    samples, notes = _samples(order, bundle)
    sample, port = samples.load(0), bundle.report.outputs[0].source

    folder.announce(f"Running on {bundle.report.target}")
    compiled = bundle.run(sample)[port.name]
    folder.announce("Running the source model")
    graph = run_passes(edgesmith.load(order.model, **order.import_options).graph, CANONICAL)
    reference = _reference(graph, sample)

    # A model with a batch of several was given the sample in each place.
    rows = samples.batch if compiled.size % samples.batch == 0 else 1
    ours, theirs = (_real(values, port).reshape(rows, -1)[0] for values in (compiled, reference))
    names = samples.stated_classes or samples.sorted_classes
    answers = [_answer(samples, port, values) for values in (compiled, reference)]
    is_numbered = ours.dtype.kind != "U" and None not in answers
    is_quantised = any(node.output.quant for node in graph.nodes)
    report = TrialReport(
        output=port.name,
        compiled=top_scores(ours, names, answers[0]),
        reference=top_scores(theirs, names, answers[1]),
        reference_name=f"The {'quantised' if is_quantised else 'float'} source model, in the reference interpreter",
        agrees=answers[0] == answers[1] if is_numbered else np.array_equal(ours, theirs),
        largest_difference=_largest_difference(ours, theirs),
        notes=notes,
    )
    return Result(report=report.model_dump(mode="json"))


def _samples(order: TrialOrder, bundle: edgesmith.Bundle) -> tuple[Samples, list[str]]:
    options, data, notes = DataOptions.parse(order.data_options), order.sample, []
    with data.open("rb") as stream:
        is_image = is_picture(stream)
    if is_image:
        # A folder with one image is a data set.
        pictures = data.parent / "picture"
        moved = data.replace(data.parent / "moved")
        pictures.mkdir()
        # The suffix only marks it as an image: its format is told from its content.
        moved.replace(pictures / f"{data.stem.lstrip('.') or 'sample'}.png")
        data = pictures
        if options.resize is None:
            options = options.model_copy(update={"resize": "crop"})
            notes.append("An image of another size is scaled, and cropped to its centre.")
    samples = fit_to_bundle(data, bundle, options)
    if samples.count > 1:
        notes.append(f"This is the first of the file's {samples.count:,} samples.")
    return samples, notes


def _reference(graph: Graph, sample: dict[str, Array]) -> Array:
    held = interpret(graph, {port.name: encode(port, sample[port.name]) for port in graph.inputs})
    return decode(graph.outputs[0], held[graph.outputs[0].name])


def _real(values: Array, port: TensorInfo) -> Array:
    if values.dtype.kind == "U":
        return values
    wide = values.astype(np.float64)
    return (wide - port.zero_point[0]) * port.scale[0] if len(port.scale) == 1 else wide


def _answer(samples: Samples, port: TensorInfo, values: Array) -> int | None:
    """The class of the first item, as `evaluate` decides it. None where the output gives no class."""
    try:
        return int(replace(samples, labels=None).predictions({port.name: values})[0])
    except DataError:
        return None


def _largest_difference(ours: Array, theirs: Array) -> float | None:
    if ours.dtype.kind == "U" or not ours.size:
        return None
    largest = float(np.abs(ours - theirs).max())
    return largest if np.isfinite(largest) else None
