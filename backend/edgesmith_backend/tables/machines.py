"""Hardware descriptions that a project keeps."""

from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from edgesmith_backend.tables.base import Entity


class Machine(Entity):
    """One version of a named description. A deleted one keeps its row, so that its number is never used again."""

    __tablename__ = "machines"
    __table_args__ = (UniqueConstraint("project_id", "target", "folded_name", "version"),)
    noun = "machine"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    target: Mapped[str]
    name: Mapped[str]
    folded_name: Mapped[str]  # names are matched in any letter case, as those of presets are
    version: Mapped[int]
    summary: Mapped[str]
    author: Mapped[str]
    deleted: Mapped[bool] = mapped_column(default=False)
    description: Mapped[dict[str, Any]] = mapped_column(deferred=True)
