"""The database's history, as Alembic revisions."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, MetaData, func, select

# The key of a PostgreSQL advisory lock. Any number will do that no other program on the database uses.
_LOCK = int.from_bytes(b"edgesmit")


class NewerDatabaseError(Exception):
    """A later version of Edgesmith has migrated the database."""


def alembic_config(connection: Connection, metadata: MetaData | None = None) -> Config:
    """`metadata` is needed only to write a new revision."""
    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", f"{__name__}:.")
    return config


def current_revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def upgrade(engine: Engine, revision: str = "head") -> None:
    """Migrates to a revision in one transaction, under a lock against other processes."""
    with engine.connect() as connection:
        config = alembic_config(connection)
        if engine.dialect.name == "sqlite":
            # SQLite alters a table by copying and dropping it, which must not cascade.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            # Python's driver opens no transaction for DDL by itself.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        try:
            known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
            for named in (current_revision(connection), revision):
                if named not in {None, "head", *known}:
                    raise NewerDatabaseError(named)
            command.upgrade(config, revision)
            connection.commit()
        finally:
            # The connection may have foreign keys off, so it must not return to the pool.
            connection.invalidate()
