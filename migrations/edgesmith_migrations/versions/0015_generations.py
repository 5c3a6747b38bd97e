"""A decoder's build can generate text from a prompt or a recording."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "generations",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("build_id", sa.String(32), nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("audio_name", sa.Text),
        sa.Column("audio_blob", sa.String(64)),
        sa.PrimaryKeyConstraint("id", name="pk_generations"),
        sa.ForeignKeyConstraint(["id"], ["jobs.id"], name="fk_generations_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["build_id"], ["builds.id"], name="fk_generations_build_id"),
    )
    op.create_index("ix_generations_build_id", "generations", ["build_id"])
    op.add_column("builds", sa.Column("objects_blob", sa.String(64)))


def downgrade() -> None:
    with op.batch_alter_table("builds") as batch:
        batch.drop_column("objects_blob")
    op.drop_table("generations")
    op.execute("DELETE FROM jobs WHERE kind = 'generation'")
