"""Users, projects, model versions, logs, comparisons, trials and studies. The first user gets all existing rows."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.String(32)
DIGEST = sa.String(64)
WORD = sa.String(16)
FIRST = "0" * 32

NEW_TABLES = (
    "users", "projects", "members", "sign_in_attempts", "receipts", "log_lines", "trials", "studies",
    "comparisons", "comparison_entries",
)  # fmt: skip
# By table: each column's type and, if it is required, the SQL for its value in the rows that exist.
NEW_COLUMNS: dict[str, dict[str, tuple[Any, str | None]]] = {
    "tokens": {
        "user_id": (ID, f"'{FIRST}'"),
        "kind": (WORD, "'start'"),
        "name": (sa.Text, "'Printed by edgesmith serve'"),
        "expires_at": (sa.DateTime, None),
        "parent_id": (ID, None),
    },
    "jobs": {
        "project_id": (ID, f"'{FIRST}'"),
        "changed_at": (sa.DateTime, "created_at"),
        "error_details": (sa.JSON, None),
    },
    "models": {
        "title": (sa.Text, "name"),
        "series_id": (ID, "id"),
        "version": (sa.Integer, "1"),
        "note": (sa.Text, "''"),
        "graphs_blob": (DIGEST, None),
    },
    "datasets": {"title": (sa.Text, "name")},
    "builds": {
        "calibration_name": (sa.Text, None),
        "validation_name": (sa.Text, None),
        "label": (sa.Text, None),
        "fresh": (sa.Boolean, "FALSE"),
        "fingerprint": (DIGEST, None),
        "reused_from": (ID, None),
        "source_map_blob": (DIGEST, None),
    },
}
NEW_REFERENCES = [
    ("tokens", "user_id", "users", "CASCADE"),
    ("tokens", "parent_id", "tokens", "CASCADE"),
    ("jobs", "project_id", "projects", None),
]
INDEXES = {
    "tokens": ["user_id", "parent_id"],
    "jobs": ["changed_at", "project_id kind created_at"],
    "builds": ["label", "fingerprint"],
    "members": ["user_id"],
    "sign_in_attempts": ["name", "address"],
    "receipts": ["created_at"],
    "log_lines": ["job_id"],
    "trials": ["build_id"],
    "studies": ["model_id"],
    "comparisons": ["project_id", "model_id"],
    "comparison_entries": ["build_id", "run_id"],
}


def _create(
    table: str,
    key: str,
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
    **references: tuple[str, str | None],
) -> Any:
    """`references` gives a column's table, and what deleting a row there does."""
    return op.create_table(
        table,
        *(sa.Column(name, kind, nullable=False) for name, kind in required.items()),
        *(sa.Column(name, kind) for name, kind in (optional or {}).items()),
        sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{table}"),
        *(
            sa.ForeignKeyConstraint([column], [f"{target}.id"], name=f"fk_{table}_{column}", ondelete=action)
            for column, (target, action) in references.items()
        ),
    )


def _create_people() -> None:
    entity = {"id": ID, "created_at": sa.DateTime}
    first = {"id": FIRST, "created_at": datetime.now(UTC).replace(tzinfo=None)}
    users = _create(
        "users", "id", entity | {"name": sa.Text, "admin": sa.Boolean}, {"password_hash": sa.Text}
    )
    with op.batch_alter_table("users") as batch:
        batch.create_unique_constraint("uq_users_name", ["name"])
    projects = _create("projects", "id", entity | {"name": sa.Text, "description": sa.Text})
    members = _create(
        "members",
        "project_id user_id",
        {"project_id": ID, "user_id": ID, "role": WORD},
        project_id=("projects", "CASCADE"),
        user_id=("users", "CASCADE"),
    )
    op.bulk_insert(users, [first | {"name": "admin", "admin": True}])
    op.bulk_insert(projects, [first | {"name": "Default", "description": ""}])
    op.bulk_insert(members, [{"project_id": FIRST, "user_id": FIRST, "role": "editor"}])
    _create("sign_in_attempts", "id", entity | {"name": sa.Text, "address": sa.Text})
    _create(
        "receipts",
        "user_id key",
        {
            "user_id": ID,
            "key": sa.String(255),
            "request_digest": DIGEST,
            "made_id": ID,
            "created_at": sa.DateTime,
        },
        user_id=("users", "CASCADE"),
    )


def _create_for_studio() -> None:
    job = ("jobs", "CASCADE")
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    _create(
        "log_lines",
        "number",
        {"number": number, "job_id": ID, "at": sa.DateTime, "text": sa.Text},
        job_id=job,
    )
    upload = {
        "name": sa.Text,
        "title": sa.Text,
        "size_bytes": sa.BigInteger,
        "sha256": DIGEST,
        "options": sa.JSON,
    }
    _create("trials", "id", {"id": ID, "build_id": ID} | upload, id=job, build_id=("builds", None))
    study = {"id": ID, "model_id": ID, "request": sa.JSON, "options": sa.JSON}
    _create("studies", "id", study, {"fingerprint": DIGEST}, id=job, model_id=("models", None))
    _create(
        "comparisons",
        "id",
        {"id": ID, "created_at": sa.DateTime, "project_id": ID, "model_id": ID},
        project_id=("projects", None),
        model_id=("models", "CASCADE"),
    )
    _create(
        "comparison_entries",
        "comparison_id position",
        {"comparison_id": ID, "position": sa.Integer, "build_id": ID},
        {"run_id": ID},
        comparison_id=("comparisons", "CASCADE"),
        build_id=("builds", "CASCADE"),
        run_id=("runs", "SET NULL"),
    )


def _extend(table: str, columns: dict[str, tuple[Any, str | None]]) -> None:
    for name, (kind, value) in columns.items():
        op.add_column(table, sa.Column(name, kind))
        if value is not None:
            op.execute(f"UPDATE {table} SET {name} = {value}")
    # A job's report stays last, because SQLite must read through a large value to reach the columns after it.
    order: list[tuple[str, ...]] = [(name, "report") for name in columns if table == "jobs"]
    with op.batch_alter_table(table, partial_reordering=order) as batch:
        for name, (_, value) in columns.items():
            if value is not None:
                batch.alter_column(name, nullable=False)
        for owner, column, target, action in NEW_REFERENCES:
            if owner == table:
                batch.create_foreign_key(f"fk_{table}_{column}", target, [column], ["id"], ondelete=action)
        if table == "models":
            batch.create_unique_constraint("uq_models_series_id", ["series_id", "version"])


def _indexes() -> list[tuple[str, str, list[str]]]:
    return [
        (f"ix_{table}_{'_'.join(columns.split())}", table, columns.split())
        for table, listed in INDEXES.items()
        for columns in listed
    ]


def upgrade() -> None:
    _create_people()
    for table, columns in NEW_COLUMNS.items():
        _extend(table, columns)
    _create_for_studio()
    for name, table, indexed in _indexes():
        op.create_index(name, table, indexed)


def downgrade() -> None:
    op.execute("DELETE FROM jobs WHERE kind IN ('trial', 'support', 'sweep')")
    # The earlier revision would give every token full rights.
    op.execute("DELETE FROM tokens WHERE kind <> 'start'")
    for name, table, _ in _indexes():
        op.drop_index(name, table)
    for table, columns in NEW_COLUMNS.items():
        with op.batch_alter_table(table) as batch:
            if table == "models":
                batch.drop_constraint("uq_models_series_id", type_="unique")
            for owner, column, _target, _action in NEW_REFERENCES:
                if owner == table:
                    batch.drop_constraint(f"fk_{table}_{column}", type_="foreignkey")
            for name in columns:
                batch.drop_column(name)
    for table in reversed(NEW_TABLES):
        op.drop_table(table)
