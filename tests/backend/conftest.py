import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient

from edgesmith_backend.access import tokens
from edgesmith_backend.app import create_api, create_app
from tests.support.server import TOKEN
from tests.support.service import open_services


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One engine, which compiles each query once, and a copy of its database as it starts."""
    with (
        open_services(tmp_path_factory.mktemp("data"), upload_limit="2MiB") as services,
        closing(sqlite3.connect(":memory:")) as pristine,
    ):
        with services.sessions.begin() as session:
            tokens.replace_all(session, TOKEN)
        with closing(sqlite3.connect(services.engine.url.database)) as live:
            live.backup(pristine)
        yield services, pristine


@pytest.fixture
def services(shared, monkeypatch):
    services, pristine = shared
    with closing(sqlite3.connect(services.engine.url.database)) as live:
        pristine.backup(live)
    shutil.rmtree(services.settings.data / "blobs", ignore_errors=True)
    monkeypatch.setattr(services.celery, "send_task", lambda *_, **__: None)
    # The real cost of a hash is tested once, through the command line.
    monkeypatch.setattr("edgesmith_backend.access.passwords._hasher", PasswordHasher(1, 8, 1))
    # However slow the machine, a new stream starts with all that the test has done.
    monkeypatch.setattr("edgesmith_backend.routers.events.OVERLAP", timedelta(hours=1))
    return services


@pytest.fixture(scope="session")
def routes():
    """They take longer to make than most tests take to run, and hold no state."""
    return create_api()


@pytest.fixture
def app(routes, services, tmp_path, monkeypatch):
    monkeypatch.setattr("edgesmith_backend.app.create_api", lambda: routes)
    return create_app(services, lambda _order: {}, static=tmp_path / "static")


@pytest.fixture
def api(app):
    """The API with no worker behind it, so jobs stay queued."""
    with TestClient(app, "http://testserver/api/v1", headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        yield client
