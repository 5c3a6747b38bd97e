import zipfile

import pytest
from sqlalchemy import select

from edgesmith.errors import OptionError
from edgesmith_backend.backup import writing
from edgesmith_backend.backup.reading import restore_backup
from edgesmith_backend.backup.writing import write_backup
from edgesmith_backend.jobs import Outcome
from edgesmith_backend.storage import StorageError
from edgesmith_backend.tables import Job, Status
from edgesmith_workers.commands import maintenance
from tests.backend.calls import one_of_everything, sign_in, upload
from tests.support.server import TOKEN
from tests.support.service import all_rows, open_services


@pytest.fixture
def backup(api, services, tmp_path):
    model = one_of_everything(api)["model_id"]
    sign_in(api, token=TOKEN)
    services.jobs.finish(
        services.jobs.claim(model), Outcome(Status.succeeded, report={"name": "é\n"}), ["A line"]
    )
    write_backup(services, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def altered(backup, change):
    path = backup.with_name("altered.zip")
    with zipfile.ZipFile(backup) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            if (content := change(name, source.read(name))) is not None:
                copy.writestr(name, content)
    return path


def test_a_backup_restores_whole_or_not_at_all_and_only_once(backup, services, tmp_path):
    assert backup.stat().st_mode & 0o077 == 0
    damages = {
        "has changed": lambda name, content: b"other" if name.startswith("blobs/") else content,
        "no item named 'blobs/": lambda name, content: None if name.startswith("blobs/") else content,
        "log_lines are missing": lambda name, content: b"" if "log_lines" in name else content,
        "not a backup": lambda name, content: b"{}" if name == "manifest.json" else content,
    }
    with open_services(tmp_path / "new") as new:
        empty = all_rows(new)
        for message, change in damages.items():
            with pytest.raises(OptionError, match=message):
                restore_backup(new, altered(backup, change))
            assert all_rows(new) == empty

        assert restore_backup(new, backup).blobs == 2
        assert all_rows(new) == all_rows(services)
        for row in all_rows(new)["blobs"]:
            assert new.blobs.fetch(row.digest, tmp_path / "blob").read_bytes() in (b"bytes", b"x")
        with new.sessions() as session:
            assert len(session.scalars(select(Job.id).where(Job.report.is_not(None))).all()) == 1
        with pytest.raises(OptionError, match="is in use"):
            restore_backup(new, backup)


def test_a_backup_is_one_snapshot(api, services, tmp_path, monkeypatch):
    write_table = writing._write_table
    upload(api)

    def write_beside_uploads(archive, connection, table):
        upload(api)
        return write_table(archive, connection, table)

    monkeypatch.setattr(writing, "_write_table", write_beside_uploads)
    rows = write_backup(services, tmp_path / "backup.zip").rows
    assert rows["jobs"] == rows["models"] == 1


def test_a_damaged_blob_stops_a_backup_and_the_last_one_stays(backup, services):
    earlier = backup.read_bytes()
    next((services.settings.data / "blobs").glob("*/*")).write_bytes(b"rot")
    with pytest.raises(StorageError, match="is damaged"):
        write_backup(services, backup)
    assert backup.read_bytes() == earlier and not list(backup.parent.glob(".*"))


def test_a_mistyped_folder_is_not_backed_up(tmp_path):
    with pytest.raises(OptionError, match="no Edgesmith database"):
        maintenance.back_up(tmp_path / "typo", tmp_path / "backup.zip")
    assert not list(tmp_path.iterdir())


def test_a_backup_replaces_no_file_but_a_backup(backup, services):
    other = altered(backup, lambda name, content: content if name == "manifest.json" else None)
    content = other.read_bytes()
    with pytest.raises(OptionError, match="is not a backup"):
        maintenance.back_up(services.settings.data, other)
    assert other.read_bytes() == content and maintenance._is_backup(backup)
