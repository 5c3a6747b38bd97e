import asyncio
import re

import pytest

from tests.support.server import TOKEN
from tests.support.service import all_rows


def operations(app):
    for path, methods in app.openapi()["paths"].items():
        for method, operation in methods.items():
            yield method, re.sub(r"{\w+}", "0", path).removeprefix("/api/v1"), operation


@pytest.mark.parametrize("header", ["", f"Bearer {TOKEN}x"])
def test_every_call_but_health_and_signing_in_needs_a_token(app, api, header):
    open_calls = []
    for method, path, operation in operations(app):
        response = api.request(method, path, headers={"Authorization": header})
        if response.status_code == 401:
            assert response.json()["code"] == "unauthorized"
            assert response.headers["WWW-Authenticate"] == "Bearer"
            assert operation["security"]
        else:
            open_calls.append((method, path, response.status_code))
    assert sorted(open_calls) == [
        ("get", "/health", 200),
        ("get", "/session", 200),
        ("post", "/session", 422),
    ]


@pytest.mark.parametrize("header", ["Bearer", "Bearer wrong", f"Basic {TOKEN}", TOKEN])
def test_a_malformed_header_is_no_token(api, header):
    assert api.get("/models", headers={"Authorization": header}).status_code == 401


def post_endless_upload(app, token, length=None):
    """The status, and how many mebibytes the server read of a body that never ends."""
    headers = {"authorization": f"Bearer {token}", "content-type": "multipart/form-data; boundary=b"}
    if length is not None:
        headers["content-length"] = str(length)
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/api/v1/models",
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="m"\r\n\r\n'
    reads, sent = [], []

    async def receive():
        reads.append(1)
        assert len(reads) < 20
        body = (start if len(reads) == 1 else b"").ljust(1 << 20, b"x")
        return {"type": "http.request", "body": body, "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope, receive, send))
    return sent[0]["status"], len(reads)


def test_a_bad_token_is_refused_before_the_body_is_read(app):
    assert post_endless_upload(app, "wrong") == (401, 0)


def test_a_stated_length_over_the_limit_is_refused_before_the_body_is_read(app):
    assert post_endless_upload(app, TOKEN, length=3 << 20) == (413, 0)


def test_a_chunked_upload_is_cut_off_at_the_limit(app, api, services):
    assert post_endless_upload(app, TOKEN) == (413, 3)
    assert api.get("/models").json()["total"] == 0
    assert not list(services.settings.scratch.iterdir())


def test_uploads_and_json_have_limits_of_their_own(api):
    model = api.post("/models", files={"file": ("m", bytes(3 << 19))})
    assert model.status_code == 201
    upload = api.post("/models", files={"file": ("m", bytes(3 << 20))})
    assert "2.0 MiB. EDGESMITH_UPLOAD_LIMIT" in upload.json()["detail"]
    build = api.post(f"/models/{model.json()['id']}/builds", json={"target": "x" * (3 << 19)})
    assert (build.status_code, build.json()["code"]) == (413, "too_large")


def test_the_token_is_stored_only_as_a_hash(api, services):
    assert api.get("/models").status_code == 200
    rows = all_rows(services)
    assert rows["tokens"] and TOKEN not in repr([list(row) for table in rows.values() for row in table])
