"""Vectors in the loop IR.

`vectorise` chooses the loops that get lanes, `widen` rewrites their bodies, and a `Dialect` prints the result.
"""
