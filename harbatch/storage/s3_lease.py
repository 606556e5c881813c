"""One run owns an output on S3: a small object that it keeps rewriting by conditional writes."""

import json
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple

from botocore.exceptions import ClientError
from filelock import FileLock, Timeout

from harbatch.errors import HarbatchError, UsageError
from harbatch.storage.s3_client import address, client, explained, status_of

RENEW_S = 5.0
EXPIRY_S = 60.0


class _Holder(NamedTuple):
    owner: str
    etag: str
    age_s: float


@contextmanager
def claim(root: str, scratch: str) -> Iterator[Callable[[], None]]:
    """Yields a check that raises if the lease has passed to another run."""
    lease = _Lease(root, f"{scratch}/lease.json")
    stop = threading.Event()

    def keep_renewing() -> None:
        while not stop.wait(RENEW_S):
            with suppress(HarbatchError, OSError):  # the next commit's own check reports it
                lease.renew()

    pulse = _pulse(lease.owner)
    try:
        with FileLock(pulse):
            lease.acquire()
            renewer = threading.Thread(target=keep_renewing, daemon=True)
            renewer.start()
            try:
                lease.probe()
                yield lease.renew
            finally:
                stop.set()
                renewer.join()
                with suppress(HarbatchError, OSError):  # left behind, it simply expires
                    lease.release()
    finally:
        pulse.unlink(missing_ok=True)


def _pulse(owner: str) -> Path:
    """Locked while its run lives, so that a restart on the same machine need not wait."""
    return Path(tempfile.gettempdir(), f"harbatch-{uuid.UUID(owner).hex}.lock")


def _died_here(owner: str) -> bool:
    try:
        if existed := _pulse(owner).exists():
            with FileLock(_pulse(owner), timeout=0):
                pass
    except (Timeout, PermissionError):
        return False
    return existed


class _Lease:
    def __init__(self, root: str, uri: str) -> None:
        self._root, self._uri = root, uri
        self.owner = uuid.uuid4().hex
        self._etag = ""
        self._writing = threading.Lock()

    def acquire(self) -> None:
        """Watches a lease that is held: a live run renews it, and a dead run's expires."""
        first = None
        while not self._write(IfNoneMatch="*"):
            if (holder := self._read()) is None:
                continue
            first = first or holder
            over = holder.owner == self.owner or holder.age_s > EXPIRY_S or _died_here(holder.owner)
            if over and self._write(IfMatch=holder.etag):
                return
            if holder.etag != first.etag:
                raise UsageError(
                    f"Another run is writing to {self._root}. Wait for it, or stop it."
                )
            time.sleep(RENEW_S / 5)

    def probe(self) -> None:
        with self._writing:
            if self._write(IfNoneMatch="*") or self._write(IfMatch=f'"{"0" * 32}"'):
                raise UsageError(
                    f"The server of {self._root} ignores conditional writes, so two runs could "
                    "corrupt the output. Upgrade it, or write to a local folder."
                )

    def renew(self) -> None:
        with self._writing:
            if self._write(IfMatch=self._etag):
                return
            # A write whose reply was lost changed the ETag too.
            holder = self._read()
            if not (holder and holder.owner == self.owner and self._write(IfMatch=holder.etag)):
                raise HarbatchError(f"Another run has taken over {self._root}; this one stops.")

    def release(self) -> None:
        self.renew()
        with explained(self._uri):
            client().delete_object(**address(self._uri))

    def _write(self, **condition: str) -> bool:
        body = json.dumps({"owner": self.owner, "renewal": uuid.uuid4().hex})
        with explained(self._uri):
            try:
                reply = client().put_object(**address(self._uri), Body=body, **condition)
            except ClientError as error:
                if status_of(error) in (409, 412) or error.response["Error"]["Code"] == "NoSuchKey":
                    return False
                raise
        self._etag = reply["ETag"]
        return True

    def _read(self) -> _Holder | None:
        with suppress(FileNotFoundError), explained(self._uri):
            reply = client().get_object(**address(self._uri))
            # By the server's clock, since machines' clocks differ. Some servers send it twice.
            date = reply["ResponseMetadata"]["HTTPHeaders"]["date"].partition("GMT")
            age = parsedate_to_datetime(date[0] + date[1]) - reply["LastModified"]
            return _Holder(json.load(reply["Body"])["owner"], reply["ETag"], age.total_seconds())
        return None
