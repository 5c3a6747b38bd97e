"""The cpu target's tuned kernels. Each family is a template over the vector ISAs' headers in ../include."""

from edgesmith.targets.cpu.kernels.banded import BandedKernel
from edgesmith.targets.cpu.kernels.depthwise import DepthwiseKernel
from edgesmith.targets.cpu.kernels.float_attention import FloatAttentionKernel
from edgesmith.targets.cpu.kernels.forest import ForestKernel
from edgesmith.targets.cpu.kernels.fourier import FourierKernel, SpreadFourierKernel
from edgesmith.targets.cpu.kernels.gemm import GemmKernel
from edgesmith.targets.cpu.kernels.im2col import Im2colKernel
from edgesmith.targets.cpu.kernels.integer_attention import IntegerAttentionKernel
from edgesmith.targets.cpu.kernels.matmul import IntegerMatMulKernel, MatMulKernel
from edgesmith.targets.cpu.kernels.matrix_vector import MatrixVectorKernel
from edgesmith.targets.cpu.kernels.norm import IntegerNormKernel
from edgesmith.targets.cpu.kernels.packed_attention import PackedAttentionKernel
from edgesmith.targets.cpu.kernels.packed_matmul import PackedMatMulKernel
from edgesmith.targets.cpu.kernels.panel_dense import PanelDenseKernel, PanelGatherKernel
from edgesmith.targets.cpu.kernels.pixel_resize import PixelResizeKernel
from edgesmith.targets.cpu.kernels.planar import PlanarKernel
from edgesmith.targets.cpu.kernels.softmax import SoftmaxKernel
from edgesmith.targets.cpu.kernels.sparse_dense import SparseDenseKernel
from edgesmith.targets.cpu.kernels.transpose import TransposeKernel
from edgesmith.targets.cpu.kernels.winograd import WinogradKernel
from edgesmith.targets.cpu.kernels.word_pool import WordPoolKernel

FAMILIES = (
    PlanarKernel,
    DepthwiseKernel,
    MatrixVectorKernel,
    Im2colKernel,
    WinogradKernel,
    SparseDenseKernel,
    PanelDenseKernel,
    PanelGatherKernel,
    GemmKernel,
    MatMulKernel,
    PackedMatMulKernel,
    IntegerMatMulKernel,
    PackedAttentionKernel,
    IntegerAttentionKernel,
    FloatAttentionKernel,
    IntegerNormKernel,
    SoftmaxKernel,
    TransposeKernel,
    WordPoolKernel,
    ForestKernel,
    SpreadFourierKernel,
    FourierKernel,
    BandedKernel,
    PixelResizeKernel,
)
