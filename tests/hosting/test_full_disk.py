"""A real server on a small file system of its own, which is mounted in a namespace that ends with it."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from edgesmith_backend.disk import RESERVE_BYTES
from tests.support.server import eventually, running_server
from tests.support.service import save_small_model
from tests.workers.calls import CACHED_BYTECODE, build

MOUNT = 'mkdir -p data && mount -t tmpfs -o size=32m tmpfs data && exec "$@"'
LAUNCHER = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh"]


def fill(disk):
    """In one step: a program that went on writing would take the reserve too."""
    reserve = disk / "reserve"

    def has_reserve():
        with suppress(FileNotFoundError):
            return reserve.stat().st_size == RESERVE_BYTES

    eventually(has_reserve, what="the reserve to be taken again")
    with (disk / "filler").open("wb") as file:

        def takes_the_rest():
            with suppress(OSError):  # the database has grown meanwhile
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free)
                return True

        eventually(takes_the_rest)


def test_a_full_disk_fails_jobs_clearly_and_harms_nothing(tmp_path):
    if subprocess.run([*LAUNCHER, "true"], cwd=tmp_path, check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    small = save_small_model(tmp_path / "net.onnx")
    # It is small to store, but its bundle's test vectors do not fit.
    large = save_small_model(tmp_path / "large.onnx", (1_400_000, 4))
    np.savez(tmp_path / "large.npz", x=np.zeros(5_000_000))

    with running_server(tmp_path, launcher=LAUNCHER, variables=CACHED_BYTECODE, lease_seconds=4) as server:

        def convert(model):
            answer = server.client.post(f"/models/{model}/conversions", json={"format": "onnx"})
            return None if answer.status_code == 507 else answer.raise_for_status()

        def assert_failed_for_space(kind, job):
            ended = server.wait(kind, job)
            assert (ended["status"], ended["error_details"]["code"]) == ("failed", "disk_full"), server.log
            assert "disk is full" in ended["error"] and ended["report"] is None

        model = server.succeeded("models", server.upload(small)["id"])
        assert_failed_for_space("builds", build(server, server.upload(large))["id"])
        with (tmp_path / "large.npz").open("rb") as file:
            refusal = server.client.post("/datasets", files={"file": file})
        assert (refusal.status_code, refusal.json()["code"]) == (507, "disk_full")

        # Now another program takes the last byte. Until the reserve is given up, a request may be refused.
        disk = Path(f"/proc/{server.process.pid}/root{tmp_path}/data")
        fill(disk)
        asked = eventually(lambda: convert(model["id"]), what="room for a row")
        assert_failed_for_space("conversions", asked.json()["id"])
        assert server.client.post("/models", files={"file": b"new"}).status_code == 507

        assert server.get("models", model["id"]) == model
        assert server.client.get(f"/models/{model['id']}/file").content == small.read_bytes()
        (disk / "filler").unlink()
        server.succeeded("conversions", server.post(f"/jobs/{asked.json()['id']}/retry")["id"])
        assert not list((disk / "scratch").glob("blob-*"))
