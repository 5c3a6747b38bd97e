import pytest

from tests.support.server import running_server
from tests.workers.gate import Gate


@pytest.fixture(scope="session")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Its name holds characters that are special in a URL."""
    return tmp_path_factory.mktemp("server") / "my data; 100%20 é?#+"


@pytest.fixture(scope="session")
def server(folder, gate):
    with running_server(folder, variables=gate.variables, lease_seconds=6) as server:
        yield server
