"""The shipped nginx example under a real nginx, with TLS. Only its addresses and its certificate change."""

import http.client
import json
import os
import ssl
from contextlib import closing

import httpx
import pytest

from tests.support.hosting import ROOT, Service, free_port, program
from tests.support.server import TOKEN, eventually, running_server

MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path spool;
    proxy_temp_path spool;
    fastcgi_temp_path spool;
    uwsgi_temp_path spool;
    scgi_temp_path spool;
    include edgesmith.conf;
}
"""
LIMIT = 48 << 20
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"upload_limit": LIMIT, "log_format": "json", "log_requests": True}
    with running_server(tmp_path_factory.mktemp("proxied"), options=["--only", "api"], **settings) as server:
        yield server


@pytest.fixture(scope="module")
def port(server, pem, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    text = (ROOT / "examples/nginx.conf").read_text()
    for shipped, local in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "http://127.0.0.1:8000": server.url,
        "/etc/ssl/edgesmith/fullchain.pem": str(pem),
        "/etc/ssl/edgesmith/privkey.pem": str(pem),
    }.items():
        assert text.count(shipped) == 1
        text = text.replace(shipped, local)
    (folder / "edgesmith.conf").write_text(text)
    (folder / "nginx.conf").write_text(MAIN)
    command = [program("nginx"), "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]
    with Service(command, {}, folder / "nginx.log", ["test", "-s", folder / "nginx.pid"]) as nginx:
        nginx.ready()
        yield port
    assert "temporary file" not in nginx.log_path.read_text()


@pytest.fixture
def trust(pem):
    return ssl.create_default_context(cafile=pem)


@pytest.fixture
def browser(port, trust):
    """Signed in, from an address that is not the proxy's."""
    transport = httpx.HTTPTransport(verify=trust, local_address="127.0.0.2")
    with httpx.Client(base_url=f"https://127.0.0.1:{port}/api/v1", transport=transport, timeout=60) as client:
        session = client.post("/session", json={"token": TOKEN}).raise_for_status()
        client.headers["X-CSRF-Token"] = session.json()["csrf_token"]
        yield client


def test_the_server_learns_the_scheme_the_host_and_the_clients_address(browser, server):
    assert [cookie.secure for cookie in browser.cookies.jar] == [True]
    assert browser.get("/models/").headers["Location"] == str(browser.base_url.join("models"))
    answer = browser.get("/models", headers={"X-Forwarded-For": "127.0.0.3"}).raise_for_status()
    (line,) = eventually(lambda: [x for x in server.log.splitlines() if answer.headers["X-Request-Id"] in x])
    assert json.loads(line)["client"] == "127.0.0.2"


def test_a_large_file_goes_up_and_comes_down_and_an_open_stream_tells_of_it(browser):
    content = os.urandom(LIMIT - (1 << 20))
    with browser.stream("GET", "/events") as events:
        model = browser.post("/models", files={"file": ("large.onnx", content)}).raise_for_status().json()
        assert any(model["id"] in line for line in events.iter_lines())
    assert browser.get(f"/models/{model['id']}/file").content == content
    refusal = browser.post("/models", files={"file": ("larger.onnx", bytes(LIMIT))})
    assert refusal.status_code == 413 and "EDGESMITH_UPLOAD_LIMIT" in refusal.json()["detail"]


@pytest.mark.parametrize(("headers", "code"), [({}, "unauthorized"), (BEARER, "too_large")])
def test_an_upload_is_refused_before_it_is_sent(port, trust, headers, code):
    with closing(http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=60)) as connection:
        connection.request("POST", "/api/v1/models", b"a start", headers | {"Content-Length": str(3 << 30)})
        assert json.load(connection.getresponse())["code"] == code
