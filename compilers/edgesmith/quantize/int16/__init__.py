"""Quantisation with int16 activations and int8 weights."""

from edgesmith.quantize.int16.attention import without_attention
from edgesmith.quantize.int16.rewrite import to_int16, with_int16_layers

__all__ = ["to_int16", "with_int16_layers", "without_attention"]
