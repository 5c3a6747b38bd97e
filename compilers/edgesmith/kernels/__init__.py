"""What targets share about kernels: support rules, and the selection of a kernel for a layer."""
