"""Users, their tokens, and projects with their members."""

import enum
from datetime import datetime

from sqlalchemy import Enum, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from edgesmith_backend.tables.base import DIGEST, ID, Base, Entity, now


class Role(enum.StrEnum):
    viewer = "viewer"
    editor = "editor"


class TokenKind(enum.StrEnum):
    api = "api"  # made by a user
    start = "start"  # the sign-in link's token, or EDGESMITH_TOKEN
    session = "session"  # a browser's cookie


def _owned_by(table: str, primary_key: bool = False, index: bool = False) -> Mapped[str]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=primary_key, index=index)


class User(Entity):
    __tablename__ = "users"
    noun = "user"

    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str | None]
    admin: Mapped[bool] = mapped_column(default=False)

    @property
    def has_password(self) -> bool:
        return self.password_hash is not None


class Token(Entity):
    __tablename__ = "tokens"
    noun = "token"

    digest: Mapped[str] = mapped_column(DIGEST, unique=True)
    user_id: Mapped[str] = _owned_by("users", index=True)
    kind: Mapped[TokenKind] = mapped_column(Enum(TokenKind, native_enum=False, length=16))
    name: Mapped[str]
    expires_at: Mapped[datetime | None]
    # A session that was opened with a token ends when that token is revoked.
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("tokens.id", ondelete="CASCADE"), index=True)


class SignInAttempt(Entity):
    """A sign-in attempt that has failed or is still being checked, kept for rate limiting."""

    __tablename__ = "sign_in_attempts"

    name: Mapped[str] = mapped_column(index=True)
    address: Mapped[str] = mapped_column(index=True)


class Project(Entity):
    """A user's personal project has the user's id, and takes the uploads that name no project."""

    __tablename__ = "projects"
    noun = "project"

    name: Mapped[str]
    description: Mapped[str] = mapped_column(default="")
    members: Mapped[list["Member"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @classmethod
    def own(cls, user_id: str, name: str) -> "Project":
        return cls(id=user_id, name=f"{name}'s models", members=[Member(user_id=user_id, role=Role.editor)])


class Member(Base):
    __tablename__ = "members"

    project_id: Mapped[str] = _owned_by("projects", primary_key=True)
    user_id: Mapped[str] = _owned_by("users", primary_key=True, index=True)
    role: Mapped[Role] = mapped_column(Enum(Role, native_enum=False, length=16))


class IdempotencyRecord(Base):
    """An idempotency key and the id of the row that its request created, stored in the same transaction."""

    __tablename__ = "receipts"

    user_id: Mapped[str] = _owned_by("users", primary_key=True)
    key: Mapped[str] = mapped_column(String(255), primary_key=True)
    request_digest: Mapped[str] = mapped_column(DIGEST)
    made_id: Mapped[str] = mapped_column(ID)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
