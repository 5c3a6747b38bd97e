"""Runs at the true sizes of a model's ranges.

The host knows every size before a run, a cache's length too. From those it works out `extents`: which work-groups of
each launch to run, and the sizes that its kernel is given. Arrays keep the strides of their bounds.
"""
