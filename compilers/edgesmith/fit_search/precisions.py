"""The model at each precision: quantised once, and scored once."""

import logging
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from edgesmith.api import Prepared, Source, compile_prepared, evaluate, fit_to_bundle, prepare
from edgesmith.bundle import Bundle
from edgesmith.datasets import Data
from edgesmith.errors import UnsupportedError
from edgesmith.fit_search.report import merit
from edgesmith.ir import Array, Graph, ops
from edgesmith.options import CompileOptions, DataOptions, ImportOptions
from edgesmith.report.limits import HOST
from edgesmith.report.models import EvaluationReport

log = logging.getLogger(__name__)

# Narrowest first.
INTEGER_TYPES = ("int8", "int16")


class FitOptions(ImportOptions):
    """What all the builds of a search share."""

    data_options: DataOptions = Field(default=DataOptions(), description="For all the data.")


@dataclass(frozen=True)
class Scoring:
    """The data on which a search counts accuracy."""

    data: Data
    options: DataOptions
    metric: str | None

    def score(self, bundle: Bundle, prepared: Prepared) -> EvaluationReport:
        return evaluate(bundle, self.data, self.options, metric=self.metric, model=prepared.model)

    def first_sample(self, bundle: Bundle) -> dict[str, Array]:
        """A run on the data times this one. Some instruction counts depend on the values."""
        return dict(next(iter(fit_to_bundle(self.data, bundle, self.options))))


@dataclass(frozen=True, eq=False)
class Precision:
    name: str
    options: dict[str, Any]  # with which `compile` gives this graph
    prepared: Prepared
    evaluation: EvaluationReport | None
    inputs: dict[str, Array] | None

    @property
    def merit(self) -> float:
        return merit(self.evaluation.score if self.evaluation else None)


def find_precisions(
    model: Source, options: FitOptions, calibration: Data | None, scoring: Scoring | None
) -> tuple[list[Precision], list[str]]:
    """Narrowest first, with notes on those that are missing."""
    imports = options.model_dump(exclude_defaults=True, exclude={"data_options"})

    def precision(quantize: str | None, reading: DataOptions) -> Precision:
        own = imports | ({"quantize": quantize} if quantize else {})
        parsed = CompileOptions.parse(own | {"data_options": reading})
        prepared = prepare(model, parsed, calibration if quantize else None)
        name = quantize or _stored_type(prepared.graph)
        if described := reading.model_dump(mode="json", exclude_defaults=True):
            own["data_options"] = described
        if scoring is None:
            return Precision(name, own, prepared, None, None)
        log.info("Counting the accuracy in %s", name)
        bundle = Bundle(compile_prepared(prepared, HOST))
        return Precision(name, own, prepared, scoring.score(bundle, prepared), scoring.first_sample(bundle))

    stored = precision(None, options.data_options.for_header())
    if stored.name != "float":
        return [stored], [f"The model is {stored.name} already, so no other precision was tried."]
    if calibration is None:
        return [stored], ["Only float was tried: quantising needs samples of the model's input."]
    found, notes = [], []
    for dtype in INTEGER_TYPES:
        try:
            found.append(precision(dtype, options.data_options))
        except UnsupportedError as error:
            notes.append(f"The model cannot be quantised to {dtype}: {error}")
    return [*found, stored], notes


def _stored_type(graph: Graph) -> str:
    """Float, unless all its multiply-accumulates are on quantised activations."""
    inputs = [node.inputs[0] for node in ops.all_nodes(graph) if node.macs and not node.op.regions]
    return str(inputs[0].dtype) if inputs and all(x.quant for x in inputs) else "float"
