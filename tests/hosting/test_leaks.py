"""What a server must not leave open: its files, and the tokens from its starts."""

import io
import os
import re
import stat
from datetime import timedelta

import pytest
from sqlalchemy import select

from edgesmith.errors import OptionError
from edgesmith.runtime import toolchain
from edgesmith_backend.access import tokens
from edgesmith_backend.settings import Settings
from edgesmith_backend.tables import Token, TokenKind, now
from edgesmith_workers.commands import maintenance
from edgesmith_workers.commands.serve import _welcome
from edgesmith_workers.startup import connected, prepare
from tests.support.hosting import free_port
from tests.support.service import open_services


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    """The entries of a folder in which the group or others have any right."""
    return sorted(path.name for path in folder.iterdir() if path.stat().st_mode & 0o077)


def test_a_data_folder_that_exists_is_private_but_for_what_is_not_ours(tmp_path):
    data = tmp_path / "data"
    data.mkdir(0o755)
    (data / "notes.txt").touch()
    with connected(Settings(data=data)) as services:
        prepare(services)
        services.blobs.put(io.BytesIO(b"a model"))
        assert {"edgesmith.db-wal", "broker.db", "blobs"} <= {path.name for path in data.iterdir()}
        assert open_to_others(data) == ["notes.txt"]

        for path in data.iterdir():  # as an earlier version left them
            path.chmod(0o755 if path.is_dir() else 0o644)
        with connected(Settings(data=data)) as again:
            prepare(again)
        assert open_to_others(data) == ["notes.txt"]
    assert stat.S_IMODE(data.stat().st_mode) == 0o755

    (tmp_path / "restored").mkdir(0o755)
    maintenance.back_up(data, tmp_path / "backup.zip")
    maintenance.restore(tmp_path / "restored", tmp_path / "backup.zip")
    assert open_to_others(tmp_path / "restored") == [] and "backup.zip" not in open_to_others(tmp_path)


def test_a_database_outside_the_data_folder_is_private(tmp_path):
    url = f"sqlite:///{tmp_path}/mine.db"
    with open_services(tmp_path / "data", database_url=url) as services, services.sessions() as session:
        session.execute(select(Token))
        assert (tmp_path / "mine.db-wal").exists() and open_to_others(tmp_path) == []


def test_the_cache_is_private_since_programs_hold_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESMITH_CACHE", str(tmp_path))
    (tmp_path / "built").mkdir(0o755)
    toolchain.build({"a.c": b"int weight = 7;"}, ["-c", "a.c"], ".o")
    assert open_to_others(tmp_path) == []


def test_a_password_among_the_databases_parameters_is_not_printed(tmp_path):
    url = f"postgresql://me@127.0.0.1:{free_port()}/db?password=hush-hush"
    with (
        pytest.raises(OptionError, match="Cannot use the database") as error,
        connected(Settings(data=tmp_path, database_url=url)) as services,
    ):
        prepare(services)
    assert "hush-hush" not in str(error.value)


def start(folder, token=None):
    """The token that a start of the server prints."""
    with open_services(folder, token=token) as services:
        printed = re.search(r"#token=(\S+)", _welcome(services, "http://studio"))
    return printed and printed.group(1)


def stored(folder, kind, name, lifetime=None, parent=None):
    with open_services(folder) as services, services.sessions.begin() as session:
        token, secret = tokens.make(tokens.FIRST_USER, kind, name, lifetime)
        token.parent_id = parent and tokens.lookup(session, parent)[0].id
        session.add(token)
    return secret


def valid(folder, *secrets):
    with open_services(folder) as services, services.sessions() as session:
        return [tokens.lookup(session, secret) is not None for secret in secrets]


def wait(monkeypatch, days):
    monkeypatch.setattr(tokens, "now", lambda: now() + timedelta(days=days))


def test_a_sign_in_link_ends_with_the_next_start_or_in_time_but_its_browser_stays(tmp_path, monkeypatch):
    first = start(tmp_path)
    browser = stored(tmp_path, TokenKind.session, "", timedelta(days=14), parent=first)
    own = stored(tmp_path, TokenKind.api, "CI")
    *others, last = (start(tmp_path) for _ in range(3))
    assert valid(tmp_path, first, *others) == [False] * 3
    assert valid(tmp_path, last, browser, own) == [True] * 3
    wait(monkeypatch, 15)
    assert valid(tmp_path, last, browser, own) == [False, False, True]
    start(tmp_path)
    with open_services(tmp_path) as services, services.sessions() as session:
        assert sorted(session.scalars(select(Token.kind))) == ["api", "start"]


def test_tokens_that_had_no_end_get_thirty_days_unless_one_is_chosen(tmp_path, monkeypatch, caplog):
    start(tmp_path, token="no-longer-set")
    old, kept = (stored(tmp_path, TokenKind.start, "Printed by edgesmith serve") for _ in range(2))
    start(tmp_path)
    assert "earlier starts (3) work until" in caplog.text
    wait(monkeypatch, 29)
    start(tmp_path)
    assert valid(tmp_path, "no-longer-set", old, kept) == [True] * 3
    wait(monkeypatch, 31)
    assert valid(tmp_path, "no-longer-set", old, kept) == [False] * 3
    start(tmp_path, token=kept)
    wait(monkeypatch, 1000)
    assert valid(tmp_path, old, kept) == [False, True]
