"""The tables. A column whose name ends in `_blob`, and an upload's `sha256`, name a blob."""

from edgesmith_backend.tables.base import Base, Entity, new_id, now
from edgesmith_backend.tables.jobs import (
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
from edgesmith_backend.tables.people import (
    Member,
    Project,
    Receipt,
    Role,
    SignInAttempt,
    Token,
    TokenKind,
    User,
)

__all__ = [
    "UNFINISHED", "Base", "Build", "Comparison", "ComparisonEntry", "Conversion", "Dataset", "Entity", "Job",
    "LogLine", "Member", "Model", "Project", "Receipt", "Role", "Run", "SignInAttempt", "Status", "Study",
    "Support", "Sweep", "Token", "TokenKind", "Trial", "User", "dependencies", "new_id", "now",
]  # fmt: skip
