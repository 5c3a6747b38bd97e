"""Budgets that a project has saved."""

from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from edgesmith_backend.tables.base import Entity


class Budget(Entity):
    __tablename__ = "budgets"
    __table_args__ = (UniqueConstraint("project_id", "name"),)
    noun = "budget"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    name: Mapped[str]
    limits: Mapped[dict[str, Any]]  # an `edgesmith.gate.Limits`
