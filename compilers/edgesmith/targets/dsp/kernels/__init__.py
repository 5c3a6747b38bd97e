"""The HVX kernels. The first family that takes a layer runs it.

A step with products first fetches its weights, from 2 KB on, by `l2fetch` in pieces under 8 KB. Convolutions also
fetch the next rows of inputs over a quarter of the cache, and `dcfetch` what scalar loads will read.
"""

from edgesmith.targets.dsp.kernels.attention import Attention
from edgesmith.targets.dsp.kernels.bytewise import Bytewise
from edgesmith.targets.dsp.kernels.conv import Convolution
from edgesmith.targets.dsp.kernels.depthwise import Depthwise
from edgesmith.targets.dsp.kernels.frames import RingStore, ShortJoin
from edgesmith.targets.dsp.kernels.int16 import Int16Dense, Int16Dot
from edgesmith.targets.dsp.kernels.int16_depthwise import Int16Depthwise
from edgesmith.targets.dsp.kernels.matvec import MatrixVector
from edgesmith.targets.dsp.kernels.norm import Norm
from edgesmith.targets.dsp.kernels.packed import PackedLookup, PackedProduct
from edgesmith.targets.dsp.kernels.planes import Planes
from edgesmith.targets.dsp.kernels.pool import Pooling
from edgesmith.targets.dsp.kernels.product import Int16Convolution, MatrixProduct
from edgesmith.targets.dsp.kernels.resample import Resampling
from edgesmith.targets.dsp.kernels.residual import Residual
from edgesmith.targets.dsp.kernels.shuffle import Shuffle
from edgesmith.targets.dsp.kernels.softmax import Softmax
from edgesmith.targets.dsp.kernels.strided import StridedCopy
from edgesmith.targets.dsp.kernels.tables import Interpolation, WideTable

FAMILIES = (
    MatrixVector,
    Int16Dense,
    Int16Dot,
    MatrixProduct,
    Int16Depthwise,
    Int16Convolution,
    Depthwise,
    Convolution,
    PackedProduct,
    PackedLookup,
    Residual,
    Bytewise,
    Pooling,
    ShortJoin,
    RingStore,
    Planes,
    StridedCopy,
    Shuffle,
    Softmax,
    Attention,
    Norm,
    Resampling,
    Interpolation,
    WideTable,
)
