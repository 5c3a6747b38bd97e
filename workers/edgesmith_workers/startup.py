"""The first steps of any command that uses the server's data, with errors fit for an operator."""

from pathlib import Path

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from edgesmith.errors import OptionError
from edgesmith_backend.services import Services
from edgesmith_backend.settings import ENV_PREFIX, Settings
from edgesmith_migrations import NewerDatabaseError, upgrade


def read_settings(data: Path | None) -> Settings:
    try:
        return Settings() if data is None else Settings(data=data)
    except ValidationError as error:
        findings = [f"{ENV_PREFIX}{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors()]
        raise OptionError(f"Bad setting: {'; '.join(findings)}.") from None


def unusable_folder(settings: Settings, error: OSError) -> OptionError:
    return OptionError(
        f"Cannot keep data in {settings.data}: {error.strerror}. Choose another folder with --data."
    )


def migrate(services: Services) -> None:
    try:
        upgrade(services.engine)
    except NewerDatabaseError as error:
        raise OptionError(
            f"The database is from a later Edgesmith (revision {error}). Upgrade, or choose another --data."
        ) from None
    except DBAPIError as error:
        raise OptionError(f"Cannot use the database {services.engine.url}: {error.orig}.") from None
