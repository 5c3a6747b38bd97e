from sqlalchemy import text

from edgesmith_backend.access.tokens import FIRST_USER
from edgesmith_backend.database import make_engine
from edgesmith_migrations import upgrade
from tests.migrations.test_build_summaries import JOB

MODEL = (
    "INSERT INTO models (id, name, title, size_bytes, sha256, options, series_id, version, note) "
    "VALUES (:id, 'n', 'n', 1, 'digest', '{}', :series, :version, '')"
)


def test_stored_versions_learn_their_series_highest_number(tmp_path):
    engine = make_engine(f"sqlite:///{tmp_path}/test.db")
    upgrade(engine, "0004")
    with engine.begin() as connection:
        for series, version in (("a", 1), ("a", 4), ("b", 1)):
            row = {"id": f"{series}{version}", "series": series, "version": version, "project": FIRST_USER}
            connection.execute(text(JOB), row | {"kind": "model", "summary": None, "report": None})
            connection.execute(text(MODEL), row)
    upgrade(engine)
    with engine.connect() as connection:
        found = connection.execute(text("SELECT id, last_version FROM models ORDER BY id")).all()
    engine.dispose()
    assert found == [("a1", 4), ("a4", 4), ("b1", 1)]
