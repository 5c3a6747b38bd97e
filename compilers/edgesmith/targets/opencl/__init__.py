"""The opencl target: OpenCL C 1.2 kernels and a plain C host program. `target.py` has the steps."""
