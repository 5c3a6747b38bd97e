"""What any installation of Edgesmith must be able to do."""

import numpy as np

from edgesmith.targets import target_names
from tests.support.service import OFFSETS, save_small_model
from tests.workers.calls import arrays, build


def run_on_every_target(server, folder):
    """Also a model that is no example, whose program cannot be in a cache that the examples filled."""
    small = server.upload(save_small_model(folder / "small.onnx"))
    example = server.post("/examples/residual_int8")
    reference = {}
    for target in target_names():
        for model in (example, small):
            built = build(server, model, target)
            run = server.succeeded(
                "runs", server.post(f"/builds/{built['id']}/runs", json={"repeat": 1})["id"]
            )
            outputs = arrays(server, run, "outputs")
            if model is small:
                expected = np.maximum(arrays(server, run, "inputs")["x"] + OFFSETS, 0)
                np.testing.assert_equal(outputs, {"y": expected})
            elif target != "nnapi":  # which alone need not match bit for bit
                np.testing.assert_equal(outputs, reference := reference or outputs)
    assert "could not be filled" not in server.log and "Traceback" not in server.log, server.log
