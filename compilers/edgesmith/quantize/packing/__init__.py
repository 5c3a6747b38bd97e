"""`--weights`: packs a float model's weights by blocks, and leaves its arrays' types as they are."""

from edgesmith.quantize.packing.packer import pack_weights

__all__ = ["pack_weights"]
