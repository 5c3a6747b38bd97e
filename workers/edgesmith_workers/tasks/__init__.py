"""The functions that run in a child process, a module for each kind of job. None may import the service.

A task takes its `JobFolder`, then arguments that JSON can carry, and returns a `Result`.
`worker/registry.py` says which task each kind of job calls, and with what.
"""
