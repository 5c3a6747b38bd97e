"""Signing a browser in and out."""

from datetime import timedelta

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import delete

from edgesmith_backend.access import passwords, tokens
from edgesmith_backend.access.guard import BAD_TOKEN, COOKIE, OpenRoute, guarded_router, unauthorized
from edgesmith_backend.routers.common import CallerDep, ServicesDep, SessionDep, find
from edgesmith_backend.schemas.people import PasswordChange, SessionInfo, SignIn, UserItem
from edgesmith_backend.tables import Token, TokenKind, User, now

COOKIE_PATH = "/api/"

open_router = APIRouter(route_class=OpenRoute, tags=["session"])
router = guarded_router("session")


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _info(user: User, secret: str) -> SessionInfo:
    return SessionInfo(user=UserItem.model_validate(user), csrf_token=tokens.csrf_token(secret))


@open_router.post("/session")
def sign_in(
    request: Request, response: Response, services: ServicesDep, session: SessionDep, body: SignIn
) -> SessionInfo:
    """Sets the session's cookie."""
    lifetime, parent = timedelta(days=services.settings.session_days), None
    if body.token is None:
        user = passwords.check(session, body.name or "", body.password or "", _address(request))
        if user is None:
            raise unauthorized("The name or the password is wrong.")
    else:
        found = tokens.lookup(session, body.token.strip())
        if found is None or found[0].kind == TokenKind.session:
            raise unauthorized(BAD_TOKEN)
        parent, user = found
    token, secret = tokens.make(user.id, TokenKind.session, "", lifetime)
    if parent is not None:
        token.parent_id = parent.id
        token.expires_at = min(moment for moment in (token.expires_at, parent.expires_at) if moment)
    session.execute(delete(Token).where(Token.kind == TokenKind.session, Token.expires_at < now()))
    session.add(token)
    session.commit()
    response.set_cookie(
        COOKIE,
        secret,
        max_age=int(lifetime.total_seconds()),
        path=COOKIE_PATH,
        secure=services.settings.secure_cookies or request.url.scheme == "https",
        httponly=True,
        samesite="strict",
    )
    return _info(user, secret)


@open_router.get("/session")
def get_session(request: Request, session: SessionDep) -> SessionInfo | None:
    """Who the cookie belongs to; null if the browser is not signed in."""
    secret = request.cookies.get(COOKIE, "")
    found = tokens.lookup(session, secret)
    return _info(found[1], secret) if found and found[0].kind == TokenKind.session else None


@router.delete("/session", status_code=204)
def sign_out(response: Response, session: SessionDep, caller: CallerDep) -> None:
    session.execute(delete(Token).where(Token.id == caller.token_id, Token.kind == TokenKind.session))
    session.commit()
    response.delete_cookie(COOKIE, path=COOKIE_PATH, httponly=True, samesite="strict")


@router.put("/session/password", status_code=204)
def change_password(request: Request, session: SessionDep, caller: CallerDep, body: PasswordChange) -> None:
    """Also ends the caller's other sessions."""
    user = find(session, User, caller.user_id)
    if user.has_password and not passwords.check(session, user.name, body.current, _address(request)):
        raise HTTPException(403, "The current password is wrong.")
    passwords.change(session, user, body.new, kept_token=caller.token_id)
    session.commit()
