"""`edgesmith users`: lists and adds users, and sets passwords, directly in the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith.errors import OptionError
from edgesmith.options import describe
from edgesmith_backend.access import passwords
from edgesmith_backend.schemas.people import UserItem, UserRequest
from edgesmith_backend.tables import Project, User
from edgesmith_workers.startup import connected, migrate, read_settings


class Accounts:
    def __init__(self, session: Session) -> None:
        self._session = session

    def all(self) -> list[UserItem]:
        return [
            UserItem.model_validate(user) for user in self._session.scalars(select(User).order_by(User.name))
        ]

    def add(self, name: str, password: str, admin: bool) -> str:
        asked = _checked(name, password)
        if self._find(asked.name):
            raise OptionError(f'There is already a user "{asked.name}".')
        user = User(name=asked.name, admin=admin, password_hash=passwords.hashed(asked.password))
        self._session.add(user)
        self._session.flush()
        self._session.add(Project.own(user.id, user.name))
        return user.name

    def set_password(self, name: str, password: str) -> None:
        asked = _checked(name, password)
        user = self._find(asked.name)
        if user is None:
            raise OptionError(f'There is no user "{asked.name}". "edgesmith users list" shows who there is.')
        passwords.change(self._session, user, asked.password)

    def _find(self, name: str) -> User | None:
        return self._session.scalar(select(User).where(User.name == name))


def _checked(name: str, password: str) -> UserRequest:
    try:
        return UserRequest(name=name, password=password)
    except ValidationError as error:
        raise OptionError(f"Bad user: {describe(error)}.") from None


@contextmanager
def open_accounts(data: Path | None) -> Iterator[Accounts]:
    """Safe to use while a server is running on the same data."""
    with connected(read_settings(data)) as services:
        migrate(services)
        with services.sessions.begin() as session:
            yield Accounts(session)
