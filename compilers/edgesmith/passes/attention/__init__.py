"""Attention as one operator, and back."""

from edgesmith.passes.attention.expand import expand_attention, written_out
from edgesmith.passes.attention.recognise import recognise_attention
from edgesmith.passes.attention.rotary import recognise_rotary
from edgesmith.passes.attention.storage import store_caches

__all__ = ["expand_attention", "recognise_attention", "recognise_rotary", "store_caches", "written_out"]
