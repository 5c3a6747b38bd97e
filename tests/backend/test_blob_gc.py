import hashlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from edgesmith_backend.blob_gc import UPLOAD_GRACE, Removed, collect_garbage
from edgesmith_backend.tables import StoredBlob, now
from tests.backend.calls import refused, upload

DIGEST = hashlib.sha256(b"bytes").hexdigest()
AT_ONCE = timedelta(0)


def age(services, **times):
    with services.engine.begin() as connection:
        connection.execute(update(StoredBlob).values(wanted_at=now() - 2 * UPLOAD_GRACE, **times))


def clean(services, unused_for=AT_ONCE):
    return collect_garbage(services.engine, services.blobs.storage, unused_for)


@pytest.fixture
def path(services):
    return services.blobs.storage.local_path(DIGEST)


def test_a_blob_is_removed_a_while_after_its_last_reference(api, services, path):
    model, dataset = upload(api), upload(api, "datasets")
    age(services)
    api.delete(f"/models/{model}").raise_for_status()
    assert clean(services) == Removed()
    api.delete(f"/datasets/{dataset}").raise_for_status()
    assert clean(services, timedelta(days=1)) == Removed() and path.exists()
    age(services, unused_since=now() - timedelta(days=2))
    assert clean(services, timedelta(days=1)) == Removed(1, 5) and not path.exists()
    assert not services.blobs.touch(DIGEST)


def test_a_blob_whose_row_is_about_to_be_written_stays(services, path):
    for want in (lambda: services.blobs.put(io.BytesIO(b"bytes")), lambda: services.blobs.touch(DIGEST)) * 2:
        want()
        assert clean(services) == Removed() and path.exists()
        age(services, unused_since=now() - timedelta(days=2))


def test_an_upload_that_races_with_its_removal_is_not_lost(services, path, monkeypatch):
    services.blobs.put(io.BytesIO(b"bytes"))
    age(services)
    removing, uploaded = threading.Event(), threading.Event()

    def remove_slowly(_digest):
        removing.set()
        uploaded.wait(0.5)
        path.unlink()

    monkeypatch.setattr(services.blobs.storage, "remove", remove_slowly)
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(clean, services)
        assert removing.wait(60)
        services.blobs.put(io.BytesIO(b"bytes"))
        uploaded.set()
    assert removal.result().blobs == 1 and path.read_bytes() == b"bytes"


def test_a_file_that_this_database_never_stored_is_left_alone(services, path):
    path.parent.mkdir(parents=True)
    path.write_bytes(b"bytes")
    assert clean(services) == Removed() and path.exists()


def test_a_lost_blob_is_named_and_an_upload_mends_it(api, path):
    model = upload(api)
    path.unlink()
    assert "is missing" in refused(api.get(f"/models/{model}/file"), 503)
    upload(api)
    assert api.get(f"/models/{model}/file").content == b"bytes"
