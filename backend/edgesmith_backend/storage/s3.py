"""Blobs in an S3-compatible bucket, for servers of several machines."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import SSLError

from edgesmith_backend.settings import Settings
from edgesmith_backend.storage import StorageError, StorageOutageError, missing_blob

log = logging.getLogger(__name__)

# Parts are read from the file as they are sent, so an upload of any size takes little memory.
_TRANSFER = TransferConfig(multipart_threshold=16 << 20, multipart_chunksize=16 << 20, max_concurrency=2)
# botocore wraps every connection error except a TLS error while a body is being read.
_CONNECTION_ERRORS = (BotoCoreError, SSLError)
# Consecutive retries that read nothing.
_READ_RETRIES = 3


@contextmanager
def _as_storage_errors(digest: str = "") -> Iterator[None]:
    try:
        yield
    except (Boto3Error, ClientError, *_CONNECTION_ERRORS) as error:
        code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
        if digest and code in ("404", "NoSuchKey"):
            raise missing_blob(digest) from None
        log.warning("The S3 storage failed: %s", error)
        raise StorageOutageError(
            "The server's S3 storage failed. Try again; its log has the details."
        ) from error


class S3Storage:
    def __init__(self, settings: Settings) -> None:
        assert settings.s3_bucket and settings.s3_access_key and settings.s3_secret_key, "Settings checks it"
        self._bucket, _, folder = settings.s3_bucket.removeprefix("s3://").partition("/")
        self._prefix = f"{folder.strip('/')}/".lstrip("/")
        # With keys and a region given, boto3 asks no file and no metadata service for them.
        self._client = boto3.Session(
            aws_access_key_id=settings.s3_access_key,
            aws_secret_access_key=settings.s3_secret_key.get_secret_value(),
            region_name=settings.s3_region,
        ).client(
            "s3",
            endpoint_url=settings.s3_endpoint and str(settings.s3_endpoint),
            config=Config(
                defaults_mode="standard",
                connect_timeout=5,
                max_pool_connections=50,
                # Many servers lack the newer checksums. A worker verifies each blob's digest anyway.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )

    def _address(self, digest: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": f"{self._prefix}{digest}"}

    def check(self) -> None:
        try:
            self._client.head_bucket(Bucket=self._bucket)
        except (BotoCoreError, ClientError) as error:
            raise StorageError(
                f'Cannot use the S3 bucket "{self._bucket}": {error}. '
                "Create it, or check the EDGESMITH_S3_ settings."
            ) from None

    def local_path(self, digest: str) -> None:
        return None

    def place(self, digest: str, staged: Path) -> None:
        with _as_storage_errors():
            self._client.upload_file(str(staged), **self._address(digest), Config=_TRANSFER)

    def open(self, digest: str) -> BinaryIO:
        with _as_storage_errors(digest):
            return io.BufferedReader(_ObjectReader(self._client, self._address(digest)))

    def remove(self, digest: str) -> None:
        with _as_storage_errors():
            self._client.delete_object(**self._address(digest))


class _ObjectReader(io.RawIOBase):
    """A seekable S3 object. One range request serves all reads up to the next seek, so a zip's member is cheap."""

    _body: Any = None

    def __init__(self, client: Any, address: dict[str, str]) -> None:
        self._client, self._address = client, address
        self._size: int = client.head_object(**address)["ContentLength"]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position != self._position:
            self._end_request()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with _as_storage_errors():
            chunk = self._read(len(buffer))
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def _read(self, size: int, retries: int = _READ_RETRIES) -> bytes:
        """Resumes a download that breaks off. boto3 retries failed requests, but not interrupted bodies."""
        if self._body is None:
            self._body = self._client.get_object(**self._address, Range=f"bytes={self._position}-")["Body"]
        try:
            return bytes(self._body.read(size))
        except _CONNECTION_ERRORS as error:
            self._end_request()
            if not retries:
                raise
            log.warning("An S3 download broke off at byte %d, and is resumed: %s", self._position, error)
        return self._read(size, retries - 1)

    def close(self) -> None:
        self._end_request()
        super().close()

    def _end_request(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None
