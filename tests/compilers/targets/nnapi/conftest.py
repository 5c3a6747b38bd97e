import pytest

from edgesmith.targets import get_target
from tests.support.nnapi_client import Client, read_codes


@pytest.fixture(scope="session")
def android(corpus):
    """The folder of Android's conformance vectors."""
    folder = corpus.parent / "nnapi"
    if not folder.is_dir():
        pytest.skip(f"no NNAPI vectors in {folder}")
    return folder


@pytest.fixture(scope="session")
def client(android):
    return Client(get_target("nnapi").emulator(), read_codes(android))
