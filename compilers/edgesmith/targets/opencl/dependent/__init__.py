"""Schedules kernels that depend on each other: fusion, interleaving, order and memory policy."""
