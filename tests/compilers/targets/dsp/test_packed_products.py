"""Packed weights on HVX, against the interpreter."""

import pytest

from edgesmith.errors import DataError
from tests.support.layers import check
from tests.support.packed import every_form


def test_every_form_runs_on_hvx_and_tied_weights_are_stored_once():
    model, inputs = every_form(channels=126, rows=9)
    bundle = check(model, inputs, "dsp", tolerance=1e-4)
    assert {step.kernel for step in bundle.report.steps if step.macs} == {"hvx packed product"}
    assert bundle.report.memory.weights_bytes < 1.2 * sum(x.nbytes for x in model.graph.constants())
    with pytest.raises(DataError, match="outside"):
        bundle.run(inputs | {"ids": inputs["ids"] + 1})
