"""Files by URI, which is a local path or an s3:// address."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, Protocol

from harbatch.errors import UsageError
from harbatch.storage import local
from harbatch.storage.entries import Entry


class Backend(Protocol):
    def resolve(self, uri: str) -> str: ...
    def stat(self, uri: str) -> Entry | None: ...
    def walk(self, uri: str, wanted: Callable[[str], bool]) -> Iterator[Entry]: ...
    def open_file(self, uri: str, known: Entry | None = None) -> IO[bytes]: ...
    def read_bytes(self, uri: str) -> bytes: ...
    def writing(
        self, uri: str, scratch: str, durable: bool = True
    ) -> AbstractContextManager[IO[bytes]]: ...
    def delete(self, uris: Sequence[str]) -> None: ...
    def claim(self, root: str, scratch: str) -> AbstractContextManager[Callable[[], None]]: ...


def is_s3(uri: str) -> bool:
    return uri[:5].lower() == "s3://"


def backend(uri: str) -> Backend:
    if not is_s3(uri):
        return local
    from harbatch.storage import s3  # boto3 takes a quarter of a second to import

    return s3


def resolve(uri: str) -> str:
    """The one spelling of a place: absolute, with links followed and no trailing slash."""
    if "\0" in uri:
        raise UsageError(f"The path {uri[:80]!r} has a NUL in it; expected one path on each line.")
    # The address itself is not quoted, since it may hold a password or a signature.
    if (scheme := re.match(r"\w\w+://", uri)) and not is_s3(uri):
        raise UsageError(f"{scheme[0]} addresses are not supported; expected a path or s3://.")
    if is_s3(uri) and not re.fullmatch(r"[\w.-]+", uri.split("/")[2]):
        raise UsageError("An S3 address must look like s3://BUCKET/KEY, with no credentials in it.")
    return backend(uri).resolve(uri)


def join(uri: str, name: str) -> str:
    return f"{uri}/{name}" if is_s3(uri) else os.path.join(uri, *name.split("/"))


def parent(uri: str) -> str:
    return uri.rpartition("/")[0] if is_s3(uri) else os.path.dirname(uri)


def name_of(uri: str) -> str:
    return uri.rpartition("/")[2] if is_s3(uri) else os.path.basename(uri)


def stat(uri: str) -> Entry | None:
    """None if there is no such file."""
    return backend(uri).stat(uri)


def walk(uri: str, wanted: Callable[[str], bool] = bool) -> Iterator[Entry]:
    """Files at any depth below a folder, skipping names that start with a dot."""
    return backend(uri).walk(uri, wanted)


def open_file(file: str | Entry) -> IO[bytes]:
    """Seekable. An `Entry` saves S3 a request."""
    if isinstance(file, str):
        return backend(file).open_file(file)
    return backend(file.uri).open_file(file.uri, file)


def read_bytes(uri: str) -> bytes:
    """One version of a file, even while it is being replaced."""
    return backend(uri).read_bytes(uri)


def printable(uri: str) -> str:
    """Linux allows file names that are not UTF-8, and tables do not: show those bytes as \\xNN."""
    return uri if uri.isascii() else os.fsencode(uri).decode(errors="backslashreplace")
