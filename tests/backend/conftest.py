import os
import shutil
from datetime import timedelta
from unittest.mock import Mock

import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient
from sqlalchemy import delete, insert, select

from edgesmith_backend.access import tokens
from edgesmith_backend.app import create_api, create_app, operation_names
from edgesmith_backend.request_metrics import RequestMetrics
from edgesmith_backend.tables import Base
from tests.support.hosting import running_postgres
from tests.support.server import TOKEN
from tests.support.service import open_services


@pytest.fixture(scope="session")
def database_url():
    """SQLite's, unless EDGESMITH_TEST_DATABASE is `postgresql`."""
    if os.environ.get("EDGESMITH_TEST_DATABASE") != "postgresql":
        yield None
        return
    with running_postgres() as postgres:
        yield postgres.new_database()


@pytest.fixture(scope="session")
def shared(tmp_path_factory, database_url):
    """One engine, which compiles each query once, and the rows that its database starts with."""
    with open_services(
        tmp_path_factory.mktemp("data"), database_url=database_url, upload_limit="2MiB"
    ) as services:
        with services.sessions.begin() as session:
            tokens.replace_all(session, TOKEN)
            pristine = {
                table: session.execute(select(table)).mappings().all()
                for table in Base.metadata.sorted_tables
            }
        yield services, pristine


@pytest.fixture
def services(shared, monkeypatch):
    services, pristine = shared
    with services.engine.begin() as connection:
        for table in reversed(pristine):
            connection.execute(delete(table))
        for table, rows in pristine.items():
            if rows:
                connection.execute(insert(table), rows)
    shutil.rmtree(services.settings.data / "blobs", ignore_errors=True)
    monkeypatch.setattr(services.celery, "send_task", lambda *_, **__: None)
    # The real cost of a hash is tested once, through the command line.
    monkeypatch.setattr("edgesmith_backend.access.passwords._hasher", PasswordHasher(1, 8, 1))
    # However slow the machine, a new stream starts with all that the test has done.
    monkeypatch.setattr("edgesmith_backend.routers.events.OVERLAP", timedelta(hours=1))
    return services


@pytest.fixture(scope="session")
def routes():
    """Shared by all tests: the routes are slow to build, and hold no state."""
    return create_api()


@pytest.fixture
def app(routes, services, tmp_path, monkeypatch):
    monkeypatch.setattr("edgesmith_backend.app.create_api", lambda: routes)
    return create_app(
        services, Mock(), RequestMetrics(operation_names(), processes=1), static=tmp_path / "static"
    )


@pytest.fixture
def api(app):
    """The API with no worker behind it, so jobs stay queued."""
    with TestClient(app, "http://testserver/api/v1", headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        yield client
