import pytest


def with_long(names, long):
    """Parameters for a test, of which those in `long` are left out of `make test`."""
    assert set(long) <= set(names)
    return [pytest.param(name, marks=pytest.mark.long) if name in long else name for name in names]
