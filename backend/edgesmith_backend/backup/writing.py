"""Writes a backup, while the server may be running."""

import json
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, Table, select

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
from edgesmith_backend.database import describe_database
from edgesmith_backend.services import Services
from edgesmith_backend.storage.folder import sync
from edgesmith_backend.tables import now
from edgesmith_migrations import current_revision


def write_backup(services: Services, path: Path) -> Manifest:
    """The file appears whole or not at all, and only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        staged = Path(folder) / "backup"
        staged.touch(0o600)
        with zipfile.ZipFile(staged, "w", zipfile.ZIP_DEFLATED) as archive:
            manifest = _fill(archive, services)
        sync(staged)
        staged.replace(path)
    sync(path.parent)
    return manifest


def _fill(archive: zipfile.ZipFile, services: Services) -> Manifest:
    with services.engine.connect() as connection:
        _begin_snapshot(connection)
        created_at, revision = now(), current_revision(connection)
        if revision is None:
            raise OptionError(
                f"There is no Edgesmith database in {describe_database(services.engine)}. Check --data."
            )
        metadata = stored_tables(connection)
        rows = {table.name: _write_table(archive, connection, table) for table in metadata.sorted_tables}
        digests = sorted(connection.scalars(referenced_digests(metadata)))
    size = 0
    for digest in digests:
        # Not compressed, since weights and zips gain little from it.
        with archive.open(zipfile.ZipInfo(blob_member(digest)), "w", force_zip64=True) as member:
            size += services.blobs.copy(digest, member)
    manifest = Manifest(
        created_at=created_at, revision=revision, rows=rows, blobs=len(digests), blob_bytes=size
    )
    archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))
    return manifest


def _begin_snapshot(connection: Connection) -> None:
    """Starts a transaction in which all queries see one snapshot."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.execution_options(isolation_level="REPEATABLE READ")


def _write_table(archive: zipfile.ZipFile, connection: Connection, table: Table) -> int:
    # Rows that refer to their own table, as a session does to its token, come last, so that they restore in order.
    self_references = [key.parent.is_not(None) for key in table.foreign_keys if key.references(table)]
    query = (
        select(table).order_by(*self_references, *table.primary_key).execution_options(yield_per=BATCH_ROWS)
    )
    count = 0
    with archive.open(table_member(table.name), "w", force_zip64=True) as member:
        for row in connection.execute(query).mappings():
            member.write(f"{json.dumps(dict(row), default=datetime.isoformat)}\n".encode())
            count += 1
    return count
