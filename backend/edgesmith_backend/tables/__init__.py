"""The tables. A column whose name ends in `_blob`, and an upload's `sha256`, name a blob."""

from edgesmith_backend.tables.base import Base, Entity, new_id, now
from edgesmith_backend.tables.jobs import (
    GENERAL,
    UNFINISHED,
    Build,
    Comparison,
    ComparisonEntry,
    Conversion,
    Dataset,
    Job,
    LogLine,
    Model,
    Run,
    Status,
    Study,
    Support,
    Sweep,
    Trial,
    dependencies,
)
from edgesmith_backend.tables.operation import Change, StoredBlob, Worker
from edgesmith_backend.tables.people import (
    IdempotencyRecord,
    Member,
    Project,
    Role,
    SignInAttempt,
    Token,
    TokenKind,
    User,
)

__all__ = [
    "GENERAL", "UNFINISHED", "Base", "Build", "Change", "Comparison", "ComparisonEntry", "Conversion", "Dataset",
    "Entity",
    "IdempotencyRecord", "Job", "LogLine", "Member", "Model", "Project", "Role", "Run", "SignInAttempt", "Status",
    "StoredBlob", "Study", "Support", "Sweep", "Token", "TokenKind", "Trial", "User", "Worker", "dependencies",
    "new_id", "now",
]  # fmt: skip
