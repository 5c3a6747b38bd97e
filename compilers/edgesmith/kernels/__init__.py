"""What targets share about kernels: support rules, selection, the description of a contraction, and packing."""
