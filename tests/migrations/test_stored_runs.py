"""Runs on an accelerator as revision 0004 stored them, with a partition's overheads in its first step."""

import pytest
from alembic import command
from sqlalchemy.orm import Session

from edgesmith.report.board import read_board_log
from edgesmith.report.limits import what_limits
from edgesmith_backend.access.tokens import FIRST_USER
from edgesmith_backend.database import make_engine
from edgesmith_backend.tables import Build, Model, Run, Status
from edgesmith_migrations import alembic_config, upgrade
from tests.support.partitioned import board_log, offloaded_bundle


def test_they_become_what_a_new_run_gives(tmp_path):
    bundle = offloaded_bundle("nnapi")
    report = bundle.report
    new = {
        "estimated": bundle.measure(bundle.seeded_inputs()).report,
        "board": read_board_log(board_log(report.self_test_id, 11.2, [11.1]), report),
    }
    old_times = {"estimated": report.placement.step_ms, "board": [11.1, 0, 0]}
    engine = make_engine(f"sqlite:///{tmp_path}/test.db")
    upgrade(engine)
    with Session(engine) as session:
        shared = {"project_id": FIRST_USER, "status": Status.succeeded}
        upload = {"name": "m", "title": "m", "size_bytes": 1, "sha256": "0"}
        session.add(Model(id="m", series_id="m", version=1, **upload, **shared))
        session.flush()
        build = Build(
            model_id="m", target="nnapi", options={}, report=report.model_dump(mode="json"), **shared
        )
        session.add(
            Run(id="failed", build=build, data_options={}, project_id=FIRST_USER, status=Status.failed)
        )
        for name, run in new.items():
            stored = run.model_dump(mode="json") | {"accuracy": 0.5}
            stored["steps"] = [
                step | {"latency_ms": time}
                for step, time in zip(stored["steps"], old_times[name], strict=False)
            ]
            summary = {"latency_ms": run.latency_ms, "limit": "The first layer takes it all."}
            session.add(Run(id=name, build=build, data_options={}, report=stored, summary=summary, **shared))
        session.commit()
    with engine.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE runs DROP COLUMN picked")
        command.stamp(alembic_config(connection), "0005")

    upgrade(engine, "0006")
    with Session(engine) as session:
        for name, run in new.items():
            stored = session.get_one(Run, name)
            assert [(row["name"], row["latency_ms"]) for row in stored.report["steps"]] == [
                (row.name, pytest.approx(row.latency_ms)) for row in run.steps
            ]
            assert stored.summary == {"latency_ms": run.latency_ms, "limit": what_limits(report, run)}
            assert (stored.report["accuracy"], stored.picked) == (0.5, False)
    engine.dispose()
