"""API tokens and browsers' sessions. Only their hashes are stored."""

import hashlib
import secrets
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from edgesmith_backend.tables import Token, TokenKind, User, now

# The first administrator, who owns the tokens that the server issues or is given at start. A migration adds the row.
FIRST_USER = "0" * 32
# The time that an operator gets to move scripts to another token.
GRACE = timedelta(days=30)
_LINK = "Sign-in link"

# Every request runs it, and building a query takes longer than running it.
_LOOKUP = select(Token, User).join(User, Token.user_id == User.id).where(Token.digest == bindparam("digest"))


def digest(secret: str) -> str:
    # A generated token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def make(user_id: str, kind: TokenKind, name: str, lifetime: timedelta | None = None) -> tuple[Token, str]:
    """A row that is not yet stored, and its secret."""
    secret = secrets.token_urlsafe(32)
    expires_at = now() + lifetime if lifetime else None
    return Token(digest=digest(secret), user_id=user_id, kind=kind, name=name, expires_at=expires_at), secret


def issue_link(session: Session, lifetime: timedelta) -> str:
    """Creates the token of the first administrator's sign-in link, and expires the previous link's.

    The previous token is not deleted, so the browsers that signed in with it stay signed in.
    """
    from_start = Token.kind == TokenKind.start
    last_link = from_start & (Token.name == _LINK) & (Token.expires_at > now())
    session.execute(update(Token).where(last_link).values(expires_at=now()))
    sessions = aliased(Token)
    has_session = exists().where(sessions.parent_id == Token.id, sessions.expires_at > now())
    session.execute(delete(Token).where(from_start, Token.expires_at <= now(), ~has_session))
    token, secret = make(FIRST_USER, TokenKind.start, _LINK, lifetime)
    session.add(token)
    return secret


def phase_out(session: Session) -> list[datetime]:
    """Sets an expiry on start tokens that have none. Returns the expiry of each that is being phased out.

    They come from an EDGESMITH_TOKEN that is no longer set, or from an earlier version's links.
    """
    earlier = (Token.kind == TokenKind.start) & (Token.name != _LINK)
    session.execute(update(Token).where(earlier, Token.expires_at.is_(None)).values(expires_at=now() + GRACE))
    ends = session.scalars(select(Token.expires_at).where(earlier, Token.expires_at > now()))
    return [end for end in ends if end]


def replace_all(session: Session, secret: str) -> None:
    """Makes this the only start token. Tokens that users created stay valid."""
    from_start, chosen = Token.kind == TokenKind.start, {"name": "EDGESMITH_TOKEN", "expires_at": None}
    session.execute(delete(Token).where(from_start, Token.digest != digest(secret)))
    session.execute(update(Token).where(from_start).values(chosen))
    if session.scalar(select(Token.id).where(Token.digest == digest(secret))) is None:
        session.add(Token(digest=digest(secret), user_id=FIRST_USER, kind=TokenKind.start, **chosen))


def lookup(session: Session, secret: str) -> tuple[Token, User] | None:
    found = session.execute(_LOOKUP, {"digest": digest(secret)}).first()
    if found is None or (found.Token.expires_at is not None and found.Token.expires_at <= now()):
        return None
    return found.Token, found.User


def csrf_token(session_secret: str) -> str:
    """Derived from the session cookie by a one-way hash. Only same-origin pages can read it."""
    return digest(f"csrf:{session_secret}")
