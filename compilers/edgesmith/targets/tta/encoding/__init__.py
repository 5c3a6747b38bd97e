"""Variable-width encodings of move instructions."""

from edgesmith.targets.tta.encoding.binary import Binary, encode
from edgesmith.targets.tta.encoding.design import fitted_encoding, fixed_width, machine_encoding
from edgesmith.targets.tta.encoding.layout import Encoding

__all__ = ["Binary", "Encoding", "encode", "fitted_encoding", "fixed_width", "machine_encoding"]
