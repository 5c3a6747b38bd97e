"""The OpenCL 2.0 runtime: a C library for the host, and a header for kernels."""

from pathlib import Path

HEADER = Path(__file__).with_name("es_layer.h")
SOURCE = HEADER.with_suffix(".c")
KERNEL_HEADER = HEADER.with_suffix(".cl")
