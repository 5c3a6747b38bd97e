"""Adds `ram_bytes` to each build's summary. On tta, RAM and flash now include the core's own memories."""

import math

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

jobs = sa.table("jobs", sa.column("id"), sa.column("summary", sa.JSON), sa.column("report", sa.JSON))
builds = sa.table("builds", sa.column("id"), sa.column("target"))


def upgrade() -> None:
    connection = op.get_bind()
    stored = sa.select(jobs.c.id, jobs.c.summary, builds.c.target).join(builds, builds.c.id == jobs.c.id)
    for build, summary, target in connection.execute(stored).all():
        if not summary or "ram_bytes" in summary:
            continue
        summary["ram_bytes"] = summary["arena_bytes"]
        if target == "tta":
            core = connection.execute(sa.select(jobs.c.report).where(jobs.c.id == build)).scalar_one()["tta"]
            images = [
                math.ceil(core["encoding"][bits] / 8) for bits in ("program_bits", "configuration_bits")
            ]
            summary["ram_bytes"] += sum(memory["used_bytes"] for memory in core["memories"])
            summary["flash_bytes"] = summary["code_bytes"] + summary["weights_bytes"] + sum(images)
        connection.execute(sa.update(jobs).where(jobs.c.id == build).values(summary=summary))


def downgrade() -> None:
    """Revision 0004 ignores the added figure."""
