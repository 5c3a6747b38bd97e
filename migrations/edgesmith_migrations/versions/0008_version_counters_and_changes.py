"""A model counts its versions and can inherit its options. Edits and deletions are listed for event streams."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("models", sa.Column("last_version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("models", sa.Column("inherits", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE models SET last_version = "
        "(SELECT max(other.version) FROM models AS other WHERE other.series_id = models.series_id)"
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", sa.String(32), nullable=False),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.Column("project_id", sa.String(32), nullable=True),
        sa.Column("user_id", sa.String(32), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    op.create_index("ix_changes_created_at", "changes", ["created_at"])


def downgrade() -> None:
    op.drop_table("changes")
    with op.batch_alter_table("models") as batch:
        batch.drop_column("inherits")
        batch.drop_column("last_version")
