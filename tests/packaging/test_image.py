"""The real image, built by buildah, which needs no engine. Its own variables apply, such as BUILDAH_ISOLATION."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.hosting import ROOT, running_postgres, running_team
from tests.support.installs import run_on_every_target


def buildah(*arguments):
    done = subprocess.run(["buildah", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


@pytest.fixture
def container(tmp_path):
    """The API and the worker share one, and so its /data and /cache, as they share volumes under Compose."""
    if shutil.which("buildah") is None:
        pytest.skip("buildah is not installed")
    with ExitStack() as stack:
        buildah("bud", "--iidfile", tmp_path / "image", ROOT)
        image = (tmp_path / "image").read_text().removeprefix("sha256:")
        stack.callback(buildah, "rmi", image)
        name = buildah("from", "--pull-never", image)
        stack.callback(buildah, "rm", name)
        yield name


@pytest.mark.long
def test_the_image_serves_a_job_on_every_target_as_its_own_user(container, tmp_path):
    with (
        running_postgres() as postgres,
        running_team(tmp_path, postgres, container, sandbox="required") as team,
    ):
        worker = team.add_worker()
        team.api.ready("Sign in")
        worker.ready("Taking the queues")
        run_on_every_target(team, tmp_path)
    assert (
        buildah("run", container, "--", "stat", "-c", "%u", "/data/blobs", "/cache/built") == "10001\n10001"
    )
