"""Users, whom administrators manage, and each user's API tokens."""

from datetime import timedelta

from fastapi import Depends, HTTPException
from sqlalchemy import delete, select

from edgesmith_backend.access import passwords, tokens
from edgesmith_backend.access.caller import not_found
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.routers.common import CallerDep, Paging, PagingDep, SessionDep, find
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.people import (
    NewToken,
    TokenPage,
    TokenRequest,
    UserChange,
    UserItem,
    UserPage,
    UserRequest,
)
from edgesmith_backend.tables import Project, Token, TokenKind, User

router = guarded_router("users")


async def _administrator(caller: CallerDep) -> None:
    caller.require_admin()


ADMINISTRATORS = [Depends(_administrator)]


def _protect_first(user: User) -> None:
    if user.id == tokens.FIRST_USER:
        raise HTTPException(
            409, f'"{user.name}" holds the server\'s own token, and so stays an administrator.'
        )


@router.get("/users", dependencies=ADMINISTRATORS)
def list_users(paging: PagingDep) -> UserPage:
    return UserPage.model_validate(paging.page(User))


@router.post("/users", status_code=201, dependencies=ADMINISTRATORS)
def create_user(session: SessionDep, writer: WriterDep, body: UserRequest) -> UserItem:
    """Makes a user, with a project of their own."""
    taken = HTTPException(409, f'There is already a user "{body.name}".')
    user = User(name=body.name, admin=body.admin, password_hash=passwords.hashed(body.password))
    user = writer.store(user, body.name, body.admin, conflict=taken)
    if session.scalar(select(Project.id).where(Project.id == user.id)) is None:
        session.add(Project.own(user.id, user.name))
        session.commit()
    return UserItem.model_validate(user)


@router.patch("/users/{user_id}", dependencies=ADMINISTRATORS)
def change_user(session: SessionDep, caller: CallerDep, user_id: str, body: UserChange) -> UserItem:
    """A new password ends the user's sessions."""
    user = find(session, User, user_id)
    if body.admin is False:
        _protect_first(user)
    if body.admin is not None:
        user.admin = body.admin
    if body.password is not None:
        passwords.change(session, user, body.password, kept_token=caller.token_id)
    session.commit()
    return UserItem.model_validate(user)


@router.delete("/users/{user_id}", status_code=204, dependencies=ADMINISTRATORS)
def delete_user(session: SessionDep, user_id: str) -> None:
    """Their tokens and sessions end. Their projects stay."""
    _protect_first(find(session, User, user_id))
    session.execute(delete(User).where(User.id == user_id))
    session.commit()


@router.get("/users/{user_id}/tokens", dependencies=ADMINISTRATORS)
def list_user_tokens(paging: PagingDep, user_id: str) -> TokenPage:
    """Never their secrets. An administrator may revoke any."""
    return _tokens(paging, find(paging.session, User, user_id).id)


def _tokens(paging: Paging, user_id: str) -> TokenPage:
    return TokenPage.model_validate(
        paging.page(Token, Token.user_id == user_id, Token.kind != TokenKind.session)
    )


@router.get("/tokens")
def list_tokens(paging: PagingDep, caller: CallerDep) -> TokenPage:
    """The caller's own."""
    return _tokens(paging, caller.user_id)


@router.post("/tokens", status_code=201)
def create_token(writer: WriterDep, caller: CallerDep, body: TokenRequest) -> NewToken:
    """It has the caller's rights."""
    lifetime = timedelta(days=body.days) if body.days else None
    token, secret = tokens.make(caller.user_id, TokenKind.api, body.name, lifetime)
    if writer.store(token, body) is not token:
        raise HTTPException(409, "This Idempotency-Key has made a token, which cannot be shown again.")
    return NewToken(
        id=token.id, name=token.name, created_at=token.created_at, expires_at=token.expires_at, token=secret
    )


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(session: SessionDep, caller: CallerDep, token_id: str) -> None:
    """Also ends the sessions that were opened with it."""
    if find(session, Token, token_id).user_id != caller.user_id and not caller.admin:
        raise not_found(Token, token_id)
    session.execute(delete(Token).where(Token.id == token_id))
    session.commit()
