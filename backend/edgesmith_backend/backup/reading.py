"""Restores a backup into a server that holds nothing yet."""

import itertools
import json
import zipfile
import zlib
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, DateTime, MetaData, Table, delete, func, insert, select
from sqlalchemy.exc import IntegrityError

from edgesmith.errors import OptionError
from edgesmith_backend.backup.layout import (
    BATCH_ROWS,
    MANIFEST,
    Manifest,
    blob_member,
    stored_tables,
    table_member,
)
from edgesmith_backend.blob_gc import referenced_digests
from edgesmith_backend.services import Services
from edgesmith_migrations import NewerDatabaseError, current_revision, upgrade

# The rows that a server has before anyone uses it.
_UNUSED = {"jobs": 0, "users": 1, "projects": 1}


def restore_backup(services: Services, path: Path) -> Manifest:
    """Inserts the rows in one transaction, which commits only after every blob is stored and verified."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            _prepare(services, manifest.revision)
            with services.engine.begin() as connection:
                metadata = stored_tables(connection)
                _read_tables(archive, connection, metadata, manifest)
                for digest in connection.scalars(referenced_digests(metadata)).all():
                    with archive.open(blob_member(digest)) as member:
                        services.blobs.restore(digest, member)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, IntegrityError) as error:
        cause = str(error).partition("\n")[0]
        raise OptionError(f"{path} is damaged, or is not a backup ({cause}). Nothing was restored.") from None
    except NewerDatabaseError:
        raise OptionError(f"{path} or the database is from a later Edgesmith. Upgrade first.") from None
    upgrade(services.engine)
    return manifest


def _prepare(services: Services, revision: str) -> None:
    advice = "Restore into a new data folder or database, before its server is started."
    with services.engine.connect() as connection:
        tables = stored_tables(connection).tables
        for name in _UNUSED.keys() & tables.keys():
            if connection.scalar(select(func.count()).select_from(tables[name])) not in (0, _UNUSED[name]):
                raise OptionError(f"The database is in use: it holds {name}. {advice}")
        current = current_revision(connection)
    if current is None:
        upgrade(services.engine, revision)
    elif current != revision:
        raise OptionError(f"The database is at revision {current} and the backup at {revision}. {advice}")


def _read_tables(
    archive: zipfile.ZipFile, connection: Connection, metadata: MetaData, manifest: Manifest
) -> None:
    for table in reversed(metadata.sorted_tables):
        connection.execute(delete(table))
    for table in metadata.sorted_tables:
        if _read_table(archive, connection, table) != manifest.rows[table.name]:
            raise ValueError(f"rows of {table.name} are missing")
        counter = table.autoincrement_column
        if counter is not None and connection.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, counter.name)
            connection.execute(select(func.setval(sequence, func.max(counter))))


def _read_table(archive: zipfile.ZipFile, connection: Connection, table: Table) -> int:
    times = [column.name for column in table.columns if isinstance(column.type, DateTime)]
    count = 0
    with archive.open(table_member(table.name)) as member:
        while rows := [json.loads(line) for line in itertools.islice(member, BATCH_ROWS)]:
            for row in rows:
                row |= {name: datetime.fromisoformat(row[name]) for name in times if row[name]}
            connection.execute(insert(table), rows)
            count += len(rows)
    return count
