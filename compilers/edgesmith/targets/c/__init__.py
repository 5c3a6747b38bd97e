"""What the targets whose kernels are C share: cpu, dsp, and the host side of a hybrid."""
