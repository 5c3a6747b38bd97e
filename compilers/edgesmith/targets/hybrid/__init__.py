"""Bundles in which an accelerator runs some partitions and cpu code the rest, in one arena."""
