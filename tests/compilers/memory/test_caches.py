"""A cache is appended to in place."""

import pytest

from tests.support.layers import check
from tests.support.opencl_operators import caches


@pytest.mark.parametrize("optimize", [True, False])
def test_appending_stores_only_what_fits(optimize):
    check(caches(), optimize=optimize)
