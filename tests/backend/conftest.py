import pytest
from fastapi.testclient import TestClient

from edgesmith_backend.access import tokens
from edgesmith_backend.app import create_api, create_app
from tests.support.server import TOKEN
from tests.support.service import open_services


@pytest.fixture
def services(tmp_path):
    with open_services(tmp_path / "data", upload_limit="2MiB") as services:
        with services.sessions.begin() as session:
            tokens.replace_all(session, TOKEN)
        yield services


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
    return TestClient(app, "http://testserver/api/v1", headers={"Authorization": f"Bearer {TOKEN}"})
