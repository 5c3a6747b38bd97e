"""API tokens and browsers' sessions. Only their hashes are stored."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from edgesmith_backend.tables import Token, TokenKind, User, now

# The administrator whose tokens the server makes or is given when it starts. A migration adds the row.
FIRST_USER = "0" * 32

# Every request runs it, and building a query takes longer than running it.
_HOLDER = select(Token, User).join(User, Token.user_id == User.id).where(Token.digest == bindparam("digest"))


def digest(secret: str) -> str:
    # A made token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def make(user_id: str, kind: TokenKind, name: str, lifetime: timedelta | None = None) -> tuple[Token, str]:
    """A row that is not yet stored, and its secret."""
    secret = secrets.token_urlsafe(32)
    expires_at = now() + lifetime if lifetime else None
    return Token(digest=digest(secret), user_id=user_id, kind=kind, name=name, expires_at=expires_at), secret


def issue(session: Session) -> str:
    """Makes a new token for the first administrator. Earlier ones stay valid."""
    token, secret = make(FIRST_USER, TokenKind.start, "Printed by edgesmith serve")
    session.add(token)
    return secret


def replace_all(session: Session, secret: str) -> None:
    """Makes this the only token from a start of the server. Those that users made stay valid."""
    session.execute(delete(Token).where(Token.kind == TokenKind.start, Token.digest != digest(secret)))
    if session.scalar(select(Token.id).where(Token.digest == digest(secret))) is None:
        session.add(
            Token(digest=digest(secret), user_id=FIRST_USER, kind=TokenKind.start, name="EDGESMITH_TOKEN")
        )


def holder(session: Session, secret: str) -> tuple[Token, User] | None:
    found = session.execute(_HOLDER, {"digest": digest(secret)}).first()
    if found is None or (found.Token.expires_at is not None and found.Token.expires_at <= now()):
        return None
    return found.Token, found.User


def csrf_token(session_secret: str) -> str:
    """Only a page of ours can read it, and it tells nothing of the cookie."""
    return digest(f"csrf:{session_secret}")
