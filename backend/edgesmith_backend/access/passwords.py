"""Argon2 password hashes, and rate limiting of sign-in attempts."""

import contextlib
import functools
import math
import threading
import unicodedata
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from fastapi import HTTPException
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from edgesmith_backend.tables import SignInAttempt, Token, TokenKind, User, now

WINDOW = timedelta(minutes=15)
ATTEMPTS_PER_NAME = 10
ATTEMPTS_PER_ADDRESS = 50

_hasher = PasswordHasher()
# Each hash takes 64 MiB.
_hashing = threading.Semaphore(2)


def _encoded(password: str) -> bytes:
    """Normalised, since keyboards differ in how they compose the same letters."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def hashed(password: str) -> str:
    with _hashing:
        return _hasher.hash(_encoded(password))


@functools.cache
def _dummy_hash() -> str:
    return hashed("")


def change(session: Session, user: User, password: str, kept_token: str | None = None) -> None:
    """Also signs the user out of other browsers, and lifts the limit on attempts."""
    user.password_hash = hashed(password)
    others = (Token.user_id == user.id) & (Token.kind == TokenKind.session) & (Token.id != kept_token)
    session.execute(delete(Token).where(others))
    session.execute(delete(SignInAttempt).where(SignInAttempt.name == user.name))


def check(session: Session, name: str, password: str, address: str) -> User | None:
    """The user, if the password is right. An unknown name takes the same time and has the same rate limit."""
    _count_attempt(session, name, address)
    user = session.scalar(select(User).where(User.name == name))
    stored = user.password_hash if user else None
    candidate = stored or _dummy_hash()
    with _hashing, contextlib.suppress(VerificationError):
        if _hasher.verify(candidate, _encoded(password)) and stored:
            own = (SignInAttempt.name == name) & (SignInAttempt.address == address)
            session.execute(delete(SignInAttempt).where(own))
            session.commit()
            return user
    return None


def _count_attempt(session: Session, name: str, address: str) -> None:
    """Stores the attempt before counting, so that concurrent attempts cannot exceed the limit."""
    attempt = SignInAttempt(name=name, address=address)
    session.execute(delete(SignInAttempt).where(SignInAttempt.created_at < now() - WINDOW))
    session.add(attempt)
    session.commit()
    for same, most in (
        (SignInAttempt.name == name, ATTEMPTS_PER_NAME),
        (SignInAttempt.address == address, ATTEMPTS_PER_ADDRESS),
    ):
        newest_first = select(SignInAttempt.created_at).where(same).order_by(SignInAttempt.created_at.desc())
        if blocking := session.scalar(newest_first.offset(most).limit(1)):
            session.delete(attempt)
            session.commit()
            seconds = max(1, math.ceil((blocking + WINDOW - now()).total_seconds()))
            advice = f"Too many wrong passwords. Try again in {math.ceil(seconds / 60)} min."
            raise HTTPException(429, advice, {"Retry-After": str(seconds)})
