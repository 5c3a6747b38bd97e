"""Users, sessions, tokens and projects."""

import re
from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from edgesmith_backend.schemas.common import Note, Page, Reply, Request, Title
from edgesmith_backend.tables import Role


def fold_name(name: str) -> str:
    return name.strip().lower()


def _user_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._@+-]*", fold_name(name)):
        raise ValueError("use letters and digits of ASCII, and after the first also . _ @ + -")
    return fold_name(name)


UserName = Annotated[str, StringConstraints(max_length=100), AfterValidator(_user_name)]
NewPassword = Annotated[str, StringConstraints(min_length=10, max_length=1000)]
Secret = Annotated[str, StringConstraints(max_length=1000)]


class UserItem(Reply):
    id: str
    name: str
    admin: bool = Field(description="An administrator manages users, and is an editor in every project.")
    has_password: bool
    created_at: datetime


class UserRequest(Request):
    name: UserName
    password: NewPassword
    admin: bool = False


class UserChange(Request):
    password: NewPassword | None = None
    admin: bool | None = None


class PasswordChange(Request):
    current: Secret = Field(default="", description="Not needed by a user who has none yet.")
    new: NewPassword


class SignIn(Request):
    """A name and a password, or a token."""

    name: Annotated[str, StringConstraints(max_length=100), AfterValidator(fold_name)] | None = None
    password: Secret | None = None
    token: Secret | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.name is None) != (self.password is None) or (self.name is None) == (self.token is None):
            raise ValueError("give a name and a password, or a token")
        return self


class SessionInfo(Reply):
    user: UserItem
    csrf_token: str = Field(
        description="With the cookie, all calls but GET need it as the header X-CSRF-Token."
    )


class TokenRequest(Request):
    name: Title = Field(description="What it is for.")
    days: int | None = Field(default=None, ge=1, le=3650, description="Until it expires. By default, never.")


class TokenItem(Reply):
    id: str
    name: str
    created_at: datetime
    expires_at: datetime | None


class NewToken(TokenItem):
    token: str = Field(description="It is shown only this once.")


class ProjectRequest(Request):
    name: Title
    description: Note = ""


class ProjectChange(Request):
    name: Title | None = None
    description: Note | None = None


class ProjectItem(Reply):
    id: str
    name: str
    description: str
    role: Role = Field(description="The caller's.")
    created_at: datetime


class MemberRequest(Request):
    role: Role


class NewMember(MemberRequest):
    name: Annotated[str, StringConstraints(max_length=100)]


class MemberItem(Reply):
    name: str
    role: Role


class UserPage(Page[UserItem]):
    pass


class TokenPage(Page[TokenItem]):
    pass


class ProjectPage(Page[ProjectItem]):
    pass
