"""Dense layers whose weights are read once for each call: packed ones, and the float ones of a decoder.

One layout serves a single row at the memory's speed, many rows as a matrix product, and a tied embedding's gather.
"""

from edgesmith.targets.cpu.kernels.panel_dense.gather import PanelGatherKernel
from edgesmith.targets.cpu.kernels.panel_dense.kernel import PanelDenseKernel
from edgesmith.targets.cpu.kernels.panel_dense.marking import mark_float_products

__all__ = ["PanelDenseKernel", "PanelGatherKernel", "mark_float_products"]
