"""Ends a build's report with a verdict on its output, what limits it, and the changes that would help most."""

from edgesmith.advice.changes import with_advice
from edgesmith.advice.fidelity import fidelity_of, fidelity_of_packing

__all__ = ["fidelity_of", "fidelity_of_packing", "with_advice"]
