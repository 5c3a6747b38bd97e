"""A trial: one sample through a bundle and through its source model, with both answers ready to draw."""

from edgesmith.trials.kinds import sample_kind
from edgesmith.trials.running import run_trial

__all__ = ["run_trial", "sample_kind"]
