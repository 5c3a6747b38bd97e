"""The cpu target: standalone C11, with SIMD kernels where the hardware has them."""
