"""Files on a local or mounted disk."""

import os
import stat as file_kinds
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from harbatch.errors import UsageError
from harbatch.progress import log
from harbatch.storage.entries import Entry


def resolve(uri: str) -> str:
    return os.path.realpath(os.path.expanduser(uri))


def stat(uri: str) -> Entry | None:
    try:
        found = os.stat(uri)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _entry(uri, found) if file_kinds.S_ISREG(found.st_mode) else None


def _entry(uri: str, found: os.stat_result) -> Entry:
    return Entry(uri, found.st_size, f"{found.st_size}-{found.st_mtime_ns}")


def walk(uri: str, wanted: Callable[[str], bool]) -> Iterator[Entry]:
    """Files below a folder whose names are `wanted`. Links are followed and resolved, once."""
    folders, seen = [uri] if os.path.isdir(uri) else [], {uri}
    while folders:
        try:
            listing = os.scandir(folder := folders.pop())
        except PermissionError:  # such as lost+found
            if folder == uri:
                raise
            log.warning("Note: %s is skipped, because it may not be read.", folder)
            continue
        with listing:
            for item in listing:
                is_link = item.is_symlink()
                if item.name.startswith(".") or (is_link and not os.path.exists(item.path)):
                    continue
                path = resolve(item.path) if is_link else item.path
                if item.is_dir():
                    if path not in seen:
                        seen.add(path)
                        folders.append(path)
                elif wanted(item.name) and (entry := stat(path)):
                    yield entry


def read_bytes(uri: str) -> bytes:
    with open(uri, "rb") as file:
        return file.read()


def open_file(uri: str, known: Entry | None = None) -> IO[bytes]:
    return open(uri, "rb")


@contextmanager
def writing(uri: str, scratch: str, durable: bool = True) -> Iterator[IO[bytes]]:
    # Strings and not paths, which would be most of the time for an export's million small files.
    temporary, parent = os.path.join(scratch, f"{uuid.uuid4().hex}.tmp"), os.path.dirname(uri)
    for folder in (scratch, parent):
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
    try:
        with open(temporary, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, uri)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    # So that renames reach the disk in order, even if the power fails.
    if durable and os.name == "posix":
        descriptor = os.open(parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def delete(uris: Sequence[str]) -> None:
    for uri in uris:
        Path(uri).unlink(missing_ok=True)


@contextmanager
def claim(root: str, scratch: str) -> Iterator[Callable[[], None]]:
    """The system releases the lock when its process ends, however that happens."""
    os.makedirs(scratch, exist_ok=True)
    lock = FileLock(os.path.join(scratch, "lock"), thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another run is writing to {root}. Wait for it, or stop it.") from None
    try:
        for leftover in Path(scratch).glob("[0-9a-f]" * 32 + ".tmp"):
            leftover.unlink(missing_ok=True)
        yield lambda: None
    finally:
        lock.release()
