"""Runs that are read from a board's log, and a covering index for listing jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("log_blob", sa.String(64)))
    op.drop_index("ix_jobs_kind_created_at", "jobs")
    op.create_index("ix_jobs_listing", "jobs", ["kind", "created_at", "id", "project_id", "status"])


def downgrade() -> None:
    op.drop_index("ix_jobs_listing", "jobs")
    op.create_index("ix_jobs_kind_created_at", "jobs", ["kind", "created_at"])
    with op.batch_alter_table("runs") as batch:
        batch.drop_column("log_blob")
