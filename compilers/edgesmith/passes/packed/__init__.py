"""Packed weights: keeping those of a file as they are, storing tied ones once, and writing them out as floats."""

from edgesmith.passes.packed.keep import keep_packed
from edgesmith.passes.packed.tie import tie_weights
from edgesmith.passes.packed.widen import widen_for, widen_packed, with_float_activations

__all__ = ["keep_packed", "tie_weights", "widen_for", "widen_packed", "with_float_activations"]
