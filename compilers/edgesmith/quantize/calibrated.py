"""Prepares a float graph for integers and calibrates it, once for any choice of precisions."""

import functools
from collections.abc import Collection
from dataclasses import replace

from edgesmith.datasets import Samples
from edgesmith.ir import Graph, Quant, Tensor, ops
from edgesmith.options import CompileOptions
from edgesmith.passes import run_passes
from edgesmith.passes.integer import quantise_at_host
from edgesmith.passes.signal import expand_bands
from edgesmith.quantize.calibration import calibrate
from edgesmith.quantize.camera import with_camera_input
from edgesmith.quantize.cells import join_narrow_inputs
from edgesmith.quantize.cross_layer import Balanced, equalise_layers
from edgesmith.quantize.detectors import chosen_from
from edgesmith.quantize.equalisation import equalise_inputs
from edgesmith.quantize.functions import find_functions, narrow_to_functions
from edgesmith.quantize.host import scale_at_host, scale_outputs_at_host
from edgesmith.quantize.int16 import without_attention
from edgesmith.quantize.layers import final_tensors, names_of
from edgesmith.quantize.noise import Comparison, Visible
from edgesmith.quantize.outliers import holds_outliers, split_outliers
from edgesmith.quantize.output_scales import equalise_outputs
from edgesmith.quantize.precisions import Precision, Precisions
from edgesmith.quantize.ranges import covering
from edgesmith.quantize.rectifiers import as_tables
from edgesmith.quantize.regions import all_models, outer_tensors
from edgesmith.quantize.running import affordable
from edgesmith.quantize.smoothing import smooth_channels
from edgesmith.quantize.spectra import front_end
from edgesmith.quantize.tidying import tidied
from edgesmith.quantize.weights import LayerRounder
from edgesmith.quantize.writer import IntegerWriter

# At least and at most. The ranking of layers settles early.
COMPARED_SAMPLES = 3, 16
MOST_ANSWERS = 64
# One bit of sixteen goes to values beyond those that calibration saw.
INT16_HEADROOM = 2
# An equalised channel's range comes from far fewer values than a whole tensor's, so later ones pass it more often.
CHANNEL_HEADROOM = 1.5


class CalibratedModel:
    def __init__(self, narrowed: Graph, samples: Samples, options: CompileOptions) -> None:
        self.samples, self.options = samples, options
        self.is_int16 = options.quantize == "int16"
        self.int16_headroom = INT16_HEADROOM if options.ranges == "mse" else 1
        graph = with_camera_input(narrowed, options.camera, samples) if options.camera else narrowed
        graph, masks = (
            without_attention(graph)
            if self.is_int16
            else (smooth_channels(split_outliers(graph, samples), samples), set())
        )
        front = {node for model in all_models(graph) for node in front_end(model)}
        self.kept = [*options.keep_float, *(name for node in front for name in names_of(node))]
        graph = tidied(run_passes(graph, [functools.partial(expand_bands, kept=front)]))
        self.equalised = equalise_inputs(graph, samples, self.kept)
        graph, entries = self.equalised.graph, self.equalised.entries.values()
        if not self.is_int16:
            graph = join_narrow_inputs(graph, lambda node: set(self.kept).isdisjoint(names_of(node)))
        histograms = options.ranges == "mse" and not self.is_int16
        balanced = (
            equalise_layers(graph, samples, self.is_int16) if options.ranges == "mse" else Balanced(graph)
        )
        graph, watching = balanced.graph, (samples, histograms, options.bias_correction)
        self.calibration = calibrate(graph, *watching)
        self.scaled = equalise_outputs(graph, samples, self.calibration.observers, self.kept, entries)
        self.graph = self.scaled.graph
        if self.graph is not graph:
            self.calibration = calibrate(self.graph, *watching)
        # Before the tables' limits narrow them, which hold for int8 alone.
        self.int16_ranges = {
            x: each.int16_range(self.int16_headroom)
            for x, each in self.calibration.observers.items()
            if each.is_finite
        }
        tables = find_functions(self._with_tables(Precisions())) if histograms else []
        flat = narrow_to_functions(tables, self.calibration.observers, balanced.highs)
        self.visible = Visible(self.graph, flat)
        self.compared = affordable(self.graph, samples, *COMPARED_SAMPLES)
        # Equalising the outputs makes new tensors, under the same names.
        self.entry_names = {x.name for x in entries} | masks
        self.channel_names = {x.name for x in self.equalised.tensors | self.scaled.equalised}
        self.rounder = LayerRounder(self.calibration)
        # Inputs, outputs and logits are never clipped: that would lose the largest inputs, or tie the best scores.
        final = final_tensors(self.scaled.without_tails())
        softmaxes = (node for node in ops.all_nodes(self.graph) if isinstance(node.op, ops.Softmax))
        self.unclipped = final | set(self.graph.given) | {node.inputs[0] for node in softmaxes}
        models = all_models(self.graph)
        # A state's first value is in no histogram of its next, whose range it takes.
        self.unclipped |= chosen_from(self.graph)
        self.unclipped.update(y for model in models[1:] for y in model.results)
        self.unclipped.update(filter(holds_outliers, self.calibration.observers))
        self.outer = outer_tensors(self.graph)
        self.range_of = functools.cache(self._range_of)
        # A search asks for its last graphs again.
        self.build = functools.lru_cache(3)(self._build)

    def _build(self, chosen: Precisions) -> tuple[Graph, Collection[Tensor]]:
        """Also gives the float tensors that the result holds as integers, under the same names."""
        observers = self.calibration.observers
        writer = IntegerWriter(
            observers,
            self.range_of,
            lambda x: self.int16_ranges[self._outermost(x)],
            self.rounder,
            self.is_int16,
            self.int16_headroom,
            {*self.kept, *chosen.kept},
            chosen.of,
            {x for x in observers if x.name in self.entry_names},
        )
        result = writer.write(replace(self.scaled, graph=self._with_tables(chosen)))
        return replace(result, notes=[*result.notes, *dict.fromkeys(writer.notes)]), writer.points

    def _with_tables(self, chosen: Precisions) -> Graph:
        return as_tables(
            self.graph, {*self.kept, *chosen.kept}, lambda node: chosen.of(node) > Precision.INT8
        )

    def with_integer_ports(self, graph: Graph) -> Graph:
        scaled = [port.name for port in self.graph.inputs if port.tensor in self.equalised.entries]
        graph = scale_outputs_at_host(scale_at_host(graph, scaled), self.scaled.units)
        return quantise_at_host(graph, widest=1 if self.options.quantize == "int8" else 2)

    def compare(self, chosen: Precisions) -> Comparison:
        comparison = Comparison(
            self.graph, *self.build(chosen), self.compared, self.scaled.units, self.visible
        )
        if len(more := affordable(self.graph, self.samples, 1, MOST_ANSWERS)) > 2 * len(self.compared):
            comparison.count_more_answers(more)
        return comparison

    def _outermost(self, x: Tensor) -> Tensor:
        while self.outer.get(x) in self.calibration.observers:
            x = self.outer[x]
        return x

    def _range_of(self, x: Tensor) -> Quant:
        """In int8."""
        x = self._outermost(x)
        observer = self.calibration.observers[x]
        if x.name in self.channel_names:
            room = CHANNEL_HEADROOM if self.options.ranges == "mse" else 1
            return covering(room * observer.low, room * observer.high)
        return observer.min_max() if x in self.unclipped else observer.min_mse()
