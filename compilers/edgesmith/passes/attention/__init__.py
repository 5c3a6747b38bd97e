"""Attention as one operator, and back."""

from edgesmith.passes.attention.expand import expand_attention, written_out
from edgesmith.passes.attention.recognise import recognise_attention
from edgesmith.passes.attention.rotary import recognise_rotary

__all__ = ["expand_attention", "recognise_attention", "recognise_rotary", "written_out"]
