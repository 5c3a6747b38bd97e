"""Calls that the tests of a real server share."""

import io

import numpy as np

# A server is three programs. Where bytecode may not be written, much of their start goes to compiling Python.
CACHED_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def build(server, model, target="cpu", **options):
    return server.post(f"/models/{model['id']}/builds", json={"target": target, "options": options})


def arrays(server, run, which):
    content = server.client.get(f"/runs/{run['id']}/{which}").raise_for_status().content
    return dict(np.load(io.BytesIO(content)))


def error_of(server, kind, job):
    ended = server.wait(kind, job["id"])
    assert (ended["status"], ended["report"]) == ("failed", None)
    assert "internal fault" not in ended["error"] and "scratch" not in ended["error"], server.log
    return ended["error"]
