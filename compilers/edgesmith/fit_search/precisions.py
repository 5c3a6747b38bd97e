"""The model at each precision: quantised once, and scored once."""

import logging
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from edgesmith.api import Prepared, Source, compile_prepared, evaluate, fit_to_bundle, prepare
from edgesmith.bundle import Bundle
from edgesmith.datasets import Data
from edgesmith.errors import UnsupportedError
from edgesmith.fit_search.parts import Part
from edgesmith.fit_search.report import merit
from edgesmith.ir import Array, Graph, ops
from edgesmith.options import DataOptions, ImportOptions
from edgesmith.report.limits import HOST
from edgesmith.report.models import EvaluationReport
from edgesmith.report.score import MetricScore, loss_between
from edgesmith.targets.options import parse_options

log = logging.getLogger(__name__)

# Narrowest first.
INTEGER_TYPES = ("int8", "int16")
# The option must be below 1.
_MOST_DROP = 0.99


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


@dataclass(frozen=True)
class Preparer:
    model: Source
    options: FitOptions
    calibration: Data | None
    scoring: Scoring | None

    def uniform(self) -> tuple[list[Precision], list[str]]:
        """Those that are the same on all hardware, narrowest first, with notes on any that are missing."""
        stored = self._precision({})
        if stored.name != "float":
            return [stored], [f"The model is {stored.name} already, so no other precision was tried."]
        if self.calibration is None:
            return [stored], ["Only float was tried: quantising needs samples of the model's input."]
        found, notes = [], []
        for dtype in INTEGER_TYPES:
            try:
                found.append(self._precision({"quantize": dtype}))
            except UnsupportedError as error:
                notes.append(f"The model cannot be quantised to {dtype}: {error}")
        return [*found, stored], notes

    def mixed(self, part: Part, float_score: MetricScore, limit: float) -> Precision:
        """int8, with the finer layers that reach the limit at the least cost on this part."""
        assert self.scoring
        drop = min(max(round(loss_between(float_score.metric, float_score.value, limit), 10), 0), _MOST_DROP)
        own = {"quantize": "auto", "max_accuracy_drop": drop, "metric": float_score.metric}
        validation = None if self.scoring.data is self.calibration else self.scoring.data
        return self._precision(own | {"hardware": part.hardware}, part.target, validation)

    def _precision(
        self, own: dict[str, Any], target: str = HOST, validation: Data | None = None
    ) -> Precision:
        quantize, reading = own.get("quantize"), self.options.data_options
        reading = reading if quantize else reading.for_header()
        own = self.options.model_dump(exclude_defaults=True, exclude={"data_options"}) | own
        parsed = parse_options(target, own | {"data_options": reading})
        prepared = prepare(self.model, parsed, self.calibration if quantize else None, validation, target)
        name = "mixed" if quantize == "auto" else quantize or _stored_type(prepared.graph)
        if described := reading.model_dump(mode="json", exclude_defaults=True):
            own["data_options"] = described
        if (scoring := self.scoring) is None:
            return Precision(name, own, prepared, None, None)
        log.info("Counting the accuracy in %s", name)
        bundle = Bundle(compile_prepared(prepared, HOST, hardware=None))
        return Precision(name, own, prepared, scoring.score(bundle, prepared), scoring.first_sample(bundle))


def _stored_type(graph: Graph) -> str:
    """Float, unless all its multiply-accumulates are on quantised activations."""
    inputs = [node.inputs[0] for node in ops.all_nodes(graph) if node.macs and not node.op.regions]
    return str(inputs[0].dtype) if inputs and all(x.quant for x in inputs) else "float"
