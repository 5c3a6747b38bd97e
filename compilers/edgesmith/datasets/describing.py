"""What a bundle's ports learn from the user and the data: the names of the classes, and the rate of audio."""

from collections.abc import Sequence
from dataclasses import replace

from edgesmith.datasets.class_order import likely_classes, order_notes
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.samples import Samples
from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph
from edgesmith.ir.audio import with_sample_rate
from edgesmith.options import CompileOptions


def as_the_data_shows(graph: Graph, data: Sequence[Samples], likely: Sequence[str]) -> Graph:
    """The last of `data` was scored. With `likely`, the model's answers contradict the order of its names."""
    notes = list(dict.fromkeys(f"{each.name}: {note}" for each in data for note in each.notes))
    if rate := next(filter(None, (each.sample_rate for each in data)), None):
        graph = with_sample_rate(graph, rate)
    with_names = [each for each in reversed(data) if each.classes and not each.label_fault]
    named = min(with_names, key=lambda each: bool(each.sorted_classes), default=None)
    if named is None or not graph.outputs:
        return replace(graph, notes=[*graph.notes, *notes])
    notes += [f"{named.name}: {note}" for note in order_notes(named, likely)]
    if named.sorted_classes and (likely or named.conventions.classes):
        notes.append(f"The header does not get the class names of {named.name}.")
    elif len(named.classes) == named.conventions.class_count(named.batch):
        first, *others = graph.outputs
        graph = replace(graph, outputs=[replace(first, classes=named.classes), *others])
    return replace(graph, notes=[*graph.notes, *notes])


def data_notes(samples: Samples, predictions: Sequence[Array]) -> list[str]:
    """What the user should know of how the data was read, given the model's classes for all runs."""
    return [*samples.notes, *order_notes(samples, likely_classes(samples, predictions))]


def as_stated(graph: Graph, options: CompileOptions) -> Graph:
    if rate := options.data_options.sample_rate:
        if declared := [port.sample_rate for port in graph.inputs if port.sample_rate not in (None, rate)]:
            raise OptionError(
                f"--sample-rate is {rate:,}, but the model is for {declared[0]:,} Hz. Leave it out."
            )
        graph = with_sample_rate(graph, rate)
    return _with_classes(graph, options)


def _with_classes(graph: Graph, options: CompileOptions) -> Graph:
    """Gives the first output the stated class names, if it has that many classes."""
    names = tuple(options.data_options.classes)
    if not names or not graph.outputs:
        return graph
    if not options.quantize and (not all(names) or len(set(names)) < len(names)):
        raise OptionError("--classes has an empty or a repeated name.")
    first, *others = graph.outputs
    count = Conventions.of_graph(graph).class_count(batch=1)
    if (first.source.dtype.kind in "iu" and not first.source.quant) or len(names) in (
        count,
        *first.source.shape,
    ):
        return replace(graph, outputs=[replace(first, classes=names), *others])
    mismatch = f"--classes has {len(names)} names, but the output {first.source} has no axis of that size"
    if not options.quantize:
        raise OptionError(f"{mismatch}. List every class, in the model's order.")
    # The names still served to read the data's labels.
    return replace(graph, notes=[*graph.notes, f"{mismatch}, so the header has none."])
