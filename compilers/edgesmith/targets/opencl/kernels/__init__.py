"""The kernels: tuned families for the hot operators, and the loop IR for all the rest."""
