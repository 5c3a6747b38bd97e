"""A new version is imported with the earlier one's options, as far as they apply to it."""

import json

SOURCE = "nnl 1\ninput x: float32[1, {}, {}]\noutput y = relu(x)\n"


def test_a_pin_that_no_longer_applies_is_dropped_with_a_note(server):
    def add(*sizes, **fields):
        file = ("net.nnl", SOURCE.format(*sizes))
        return server.wait("models", server.post("/models", files={"file": file}, data=fields)["id"])

    pins = {"dims": {"height": 3, "width": 5}}
    first = add("height", "width", options=json.dumps(pins))["id"]
    second = add("height", 7, version_of=first)
    assert second["options"] == {"dims": {"height": 3}}
    assert second["report"]["inputs"][0]["shape"] == [1, 3, 7]
    assert '"width" does not apply' in second["report"]["notes"][-1]
    assert "no such free dimension" in add("height", 7, version_of=first, options=json.dumps(pins))["error"]
