import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from edgesmith_backend.access.tokens import FIRST_USER
from edgesmith_backend.database import make_engine
from edgesmith_backend.tables import Base, Model, Token
from edgesmith_migrations import NewerDatabaseError, alembic_config, upgrade


@pytest.fixture
def engine(tmp_path):
    engine = make_engine(f"sqlite:///{tmp_path}/test.db")
    yield engine
    engine.dispose()


def test_the_migrations_make_exactly_the_tables(engine):
    upgrade(engine)
    upgrade(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert connection.scalar(text("PRAGMA foreign_keys")) == 1


def test_they_can_all_be_undone(engine):
    upgrade(engine)
    with engine.begin() as connection:
        command.downgrade(alembic_config(connection), "base")
    assert inspect(engine).get_table_names() == ["alembic_version"]


def test_what_the_first_revision_stored_goes_to_the_first_user(engine):
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0001")
        for statement in (
            "INSERT INTO tokens VALUES ('t', 'digest', '2026-01-01')",
            "INSERT INTO jobs (id, kind, status, stage, cancel_requested, attempts, created_at) "
            "VALUES ('m', 'model', 'queued', '', FALSE, 0, '2026-01-01')",
            "INSERT INTO models VALUES ('m', 'net.onnx', 1, 'digest', '{}')",
        ):
            connection.execute(text(statement))
    upgrade(engine)
    with Session(engine) as session:
        model = session.get_one(Model, "m")
        assert (model.title, model.version, model.project_id) == ("net.onnx", 1, FIRST_USER)
        assert session.get_one(Token, "t").user_id == FIRST_USER
    assert inspect(engine).get_columns("jobs")[-1]["name"] == "report"


def test_one_that_fails_halfway_changes_nothing(engine):
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE runs (in_the_way INTEGER)"))
    with pytest.raises(OperationalError, match="runs already exists"):
        upgrade(engine)
    assert inspect(engine).get_table_names() == ["runs"]


def test_a_database_from_a_later_version_is_refused(engine):
    upgrade(engine)
    with engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(NewerDatabaseError, match="9999"):
        upgrade(engine)
