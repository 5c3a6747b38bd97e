import json

from alembic import command
from sqlalchemy import text

from edgesmith_backend.access.tokens import FIRST_USER
from edgesmith_backend.database import make_engine
from edgesmith_migrations import alembic_config, upgrade

SUMMARY = {"arena_bytes": 500, "code_bytes": 400, "weights_bytes": 3000, "flash_bytes": 3400}
CORE = {
    "memories": [{"used_bytes": 16_000}, {"used_bytes": 1024}],
    "encoding": {"program_bits": 801, "configuration_bits": 80},
}
JOB = (
    "INSERT INTO jobs (id, kind, status, queue, stage, cancel_requested, attempts, created_at, changed_at, "
    "project_id, summary, report) VALUES (:id, :kind, 'succeeded', 'general', '', FALSE, 1, '2026-01-01', "
    "'2026-01-01', :project, :summary, :report)"
)


def test_stored_builds_gain_their_ram_and_on_tta_the_cores_share(tmp_path):
    engine = make_engine(f"sqlite:///{tmp_path}/test.db")
    builds = {"cpu": (SUMMARY, {}), "tta": (SUMMARY, {"tta": CORE}), "dsp": (None, None)}
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0004")
        for name, (summary, report) in {"m": (None, None), **builds}.items():
            values = {"summary": json.dumps(summary), "report": json.dumps(report), "project": FIRST_USER}
            connection.execute(text(JOB), values | {"id": name, "kind": "model" if name == "m" else "build"})
        connection.exec_driver_sql(
            "INSERT INTO models (id, name, title, size_bytes, sha256, options, series_id, version, note) "
            "VALUES ('m', 'n', 'n', 1, 'digest', '{}', 'm', 1, '')"
        )
        connection.execute(
            text(
                "INSERT INTO builds (id, model_id, target, options, fresh) VALUES (:id, 'm', :id, '{}', FALSE)"
            ),
            [{"id": name} for name in builds],
        )
    upgrade(engine)
    with engine.connect() as connection:
        found = {
            name: json.loads(each) for name, each in connection.execute(text("SELECT id, summary FROM jobs"))
        }
    engine.dispose()
    assert found["cpu"] == SUMMARY | {"ram_bytes": 500} and found["dsp"] is None
    assert found["tta"] == SUMMARY | {"ram_bytes": 17_524, "flash_bytes": 3400 + 101 + 10}
