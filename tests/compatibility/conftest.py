"""Tests that programs and data of the last release still work. They use only what its manual shows."""

import json
import tarfile

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.compatibility.release import ARCHIVE


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The unpacked archive. Tests copy what they change."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="session")
def printed(release):
    """What the release's commands printed with --json."""
    return json.loads((release / "printed.json").read_text())


@pytest.fixture(autouse=True)
def _in_release(release, monkeypatch):
    monkeypatch.chdir(release)
