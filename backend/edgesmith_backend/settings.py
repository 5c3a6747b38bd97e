"""What an operator can set. Each field is also an environment variable: `EDGESMITH_` and its name."""

from pathlib import Path

import platformdirs
from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL

ENV_PREFIX = "EDGESMITH_"


def _sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    data: Path = Field(default_factory=lambda: platformdirs.user_data_path("edgesmith"))
    token: SecretStr | None = None
    database_url: str | None = None
    broker_url: str | None = None

    secure_cookies: bool = Field(
        default=False, description="Also where the server cannot tell that TLS is used."
    )
    session_days: float = Field(default=14, gt=0, le=3650)

    upload_limit: ByteSize = Field(default=ByteSize(2 << 30), gt=0)
    job_memory_limit: ByteSize = Field(default=ByteSize(8 << 30), gt=0)
    job_seconds: PositiveFloat = 1800
    job_attempts: PositiveInt = 3
    concurrency: PositiveInt = 2
    lease_seconds: float = Field(default=20, ge=1, description="The silence after which a job is sent again.")

    @field_validator("data")
    @classmethod
    def _absolute(cls, data: Path) -> Path:
        return data.expanduser().resolve()

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not all("!" <= letter <= "~" for letter in token.get_secret_value()):
            raise ValueError("a token is printable ASCII without spaces")
        return token

    @property
    def database(self) -> str:
        return self.database_url or _sqlite_url(self.data / "edgesmith.db")

    @property
    def broker(self) -> str:
        return self.broker_url or _sqlite_url(self.data / "broker.db")

    @property
    def scratch(self) -> Path:
        """Uploads on their way in, and the folders of running jobs."""
        return self.data / "scratch"
