"""A queue for each job, the list of workers, and the list of blobs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

PRODUCTS = {
    "models": ["graphs_blob"],
    "conversions": ["file_blob"],
    "builds": ["bundle_blob", "source_map_blob"],
    "runs": ["inputs_blob", "outputs_blob", "log_blob"],
}
UPLOADS = ("models", "datasets", "trials")


def _add_queues() -> None:
    op.add_column("jobs", sa.Column("queue", sa.Text))
    targets = [
        "(SELECT target FROM builds WHERE builds.id = jobs.id)",
        *(
            f"(SELECT target FROM builds JOIN {table} ON build_id = builds.id WHERE {table}.id = jobs.id)"
            for table in ("runs", "trials")
        ),
        "CASE kind WHEN 'sweep' THEN 'tta' ELSE 'general' END",
    ]
    op.execute(f"UPDATE jobs SET queue = COALESCE({', '.join(targets)})")
    # The report stays last, as in revision 0002.
    with op.batch_alter_table("jobs", partial_reordering=[("queue", "report")]) as batch:
        batch.alter_column("queue", existing_type=sa.Text, nullable=False)


def _list_blobs() -> None:
    op.create_table(
        "blobs",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("wanted_at", sa.DateTime, nullable=False),
        sa.Column("unused_since", sa.DateTime),
        sa.PrimaryKeyConstraint("digest", name="pk_blobs"),
    )
    # Only uploads had their sizes recorded.
    named = [f"SELECT sha256 AS digest, size_bytes FROM {table}" for table in UPLOADS]
    named += [f"SELECT {column}, 0 FROM {table}" for table, columns in PRODUCTS.items() for column in columns]
    op.execute(
        "INSERT INTO blobs (digest, size_bytes, wanted_at) SELECT digest, MAX(size_bytes), CURRENT_TIMESTAMP "
        f"FROM ({' UNION '.join(named)}) AS named WHERE digest IS NOT NULL GROUP BY digest"
    )


def upgrade() -> None:
    _add_queues()
    _list_blobs()
    op.create_table(
        "workers",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("concurrency", sa.Integer, nullable=False),
        sa.Column("queues", sa.JSON, nullable=False),
        sa.Column("targets", sa.JSON, nullable=False),
        sa.Column("isolation", sa.Text, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )


def downgrade() -> None:
    op.drop_table("workers")
    op.drop_table("blobs")
    op.drop_column("jobs", "queue")
