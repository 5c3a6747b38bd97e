import subprocess

import pytest

from tests.support.hosting import program


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """A self-signed certificate, with its key, for the address 127.0.0.1 but not for the name localhost."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = subprocess.run([program("openssl"), "req", "-x509", *key, *names], capture_output=True, check=True)
    path.write_bytes(made.stdout)
    return path
