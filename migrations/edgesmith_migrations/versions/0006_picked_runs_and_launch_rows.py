"""A run can be picked for its build's accuracy. Stored runs on accelerators get their rows for launches."""

import sqlalchemy as sa
from alembic import op

from edgesmith.report.limits import what_limits
from edgesmith.report.models import Report, RunReport
from edgesmith.report.overheads import overheads, split_launches, split_partitions

revision = "0006"
down_revision = "0005"

jobs = sa.table(
    "jobs", sa.column("id"), sa.column("status"), sa.column("summary", sa.JSON), sa.column("report", sa.JSON)
)
builds = sa.table("builds", sa.column("id"), sa.column("target"))
runs = sa.table("runs", sa.column("id"), sa.column("build_id"))


def upgrade() -> None:
    op.add_column("runs", sa.Column("picked", sa.Boolean(), nullable=False, server_default=sa.false()))
    connection = op.get_bind()
    on_accelerators = (
        sa.select(runs.c.id, runs.c.build_id, jobs.c.summary)
        .join(builds, builds.c.id == runs.c.build_id)
        .join(jobs, jobs.c.id == runs.c.id)
        .where(builds.c.target.in_(["nnapi", "tta"]), jobs.c.status == "succeeded")
    )
    for run_id, build_id, summary in connection.execute(on_accelerators).all():
        stored, built = (
            connection.execute(sa.select(jobs.c.report).where(jobs.c.id == each)).scalar_one()
            for each in (run_id, build_id)
        )
        report, run = Report.model_validate(built), RunReport.model_validate(stored)
        if not overheads(report, run):
            _split(report, run)
            stored |= run.model_dump(mode="json", include={"steps", "method"})
            summary["limit"] = what_limits(report, run)
            connection.execute(
                sa.update(jobs).where(jobs.c.id == run_id).values(report=stored, summary=summary)
            )


def _split(report: Report, run: RunReport) -> None:
    offloads = report.placement.offloads if report.placement else []
    if run.basis == "measured":
        run.steps = split_partitions(report, run.steps)
        run.method = run.method.replace("whole time stands at its first step", "layers are timed as one")
    elif report.target == "nnapi":
        firsts = [run.steps[offload.steps[0]] for offload in offloads]
        on_host = [number for number, step in enumerate(firsts) if step.counters.get("fallbacks")]
        run.steps = split_launches(report, run.steps, on_host)
        run.method = run.method.replace("; a partition's first step has its launch and cuts", "")
    elif offloads:
        # The simulator's count of the launch was not stored apart.
        run.method += " In this run, a partition's first step includes its launch."


def downgrade() -> None:
    with op.batch_alter_table("runs") as batch:
        batch.drop_column("picked")
