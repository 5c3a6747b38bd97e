"""Stores what a POST makes, at most once for each idempotency key."""

from typing import Annotated, TypeVar

from fastapi import Depends, Header, HTTPException, Request
from sqlalchemy.exc import IntegrityError

from edgesmith_backend.jobs import first_stage
from edgesmith_backend.reuse import fingerprint
from edgesmith_backend.routers.common import CallerDep, ServicesDep, SessionDep
from edgesmith_backend.tables import Entity, Job, Receipt, new_id

E = TypeVar("E", bound=Entity)

Key = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        pattern=r"^[ -~]+$",
        description="The same call with the same key gives what it made the first time.",
    ),
]


class Maker:
    def __init__(
        self,
        request: Request,
        services: ServicesDep,
        session: SessionDep,
        caller: CallerDep,
        idempotency_key: Key = None,
    ) -> None:
        self._path = request.url.path
        self._services = services
        self._session = session
        self._user_id = caller.user_id
        self._key = idempotency_key

    def store(self, row: E, *asked: object, conflict: HTTPException | None = None) -> E:
        """The row, or the one that an earlier request with this key made.

        `asked` is all that the request says. `conflict` is raised if the row clashes with another.
        """
        session, digest = self._session, fingerprint(self._path, *asked)
        row.id = row.id or new_id()
        if isinstance(row, Job):
            row.stage = first_stage(row.needs)
        try:
            if self._key is not None:
                session.add(
                    Receipt(user_id=self._user_id, key=self._key, request_digest=digest, made_id=row.id)
                )
            session.add(row)
            session.commit()
        except IntegrityError:
            session.rollback()
            receipt = session.get(Receipt, (self._user_id, self._key)) if self._key else None
            if receipt is None and conflict is not None:
                raise conflict from None
            if receipt is None:
                raise
            return self._earlier(type(row), receipt, digest)
        self._services.jobs.dispatch()
        return row

    def _earlier(self, table: type[E], receipt: Receipt, digest: str) -> E:
        if receipt.request_digest != digest:
            raise HTTPException(422, "This Idempotency-Key was used for a different request. Choose another.")
        earlier = self._session.get(table, receipt.made_id)
        if earlier is None:
            raise HTTPException(409, f"The {table.noun} that this Idempotency-Key made has been deleted.")
        return earlier


MakerDep = Annotated[Maker, Depends()]
