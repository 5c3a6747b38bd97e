"""Ends a build's report with a verdict on its output, what limits it, and the changes that would help most."""

from edgesmith.advice.changes import with_advice
from edgesmith.advice.fidelity import fidelity_of

__all__ = ["fidelity_of", "with_advice"]
