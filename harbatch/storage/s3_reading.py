"""An S3 object as a seekable file, read in ranges that are fetched ahead of need."""

import io
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor

from botocore.exceptions import IncompleteReadError, ReadTimeoutError, ResponseStreamingError

from harbatch.storage.entries import Entry
from harbatch.storage.s3_client import ATTEMPTS, address, client, explained

BLOCK_BYTES = 2 * 2**20
BLOCKS_AHEAD = 3
BLOCKS_KEPT = 12

_fetchers = ThreadPoolExecutor(16, "s3-read")


class ObjectReader(io.RawIOBase):
    """Opening starts the first requests and returns at once, so the next file can open early."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._position = entry, 0
        self._last_block = (entry.size - 1) // BLOCK_BYTES
        self._blocks: OrderedDict[int, Future[bytes]] = OrderedDict()
        if entry.size:
            self._request(0)
            self._request(self._last_block)  # where MP4 and Parquet keep their index

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._entry.size)[whence]
        if position < 0:
            raise ValueError("negative position")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        end = self._entry.size if size < 0 else min(self._position + size, self._entry.size)
        parts = []
        while self._position < end:
            number, offset = divmod(self._position, BLOCK_BYTES)
            block = self._request(number)
            for ahead in range(number + 1, min(number + BLOCKS_AHEAD, self._last_block) + 1):
                self._request(ahead)
            parts.append(block.result()[offset : offset + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        while self._blocks:
            self._blocks.popitem()[1].cancel()
        super().close()

    def _request(self, number: int) -> Future[bytes]:
        if number not in self._blocks:
            self._blocks[number] = _fetchers.submit(_fetch, self._entry, number * BLOCK_BYTES)
            if len(self._blocks) > BLOCKS_KEPT:
                self._blocks.popitem(last=False)[1].cancel()
        self._blocks.move_to_end(number)
        return self._blocks[number]


def _fetch(entry: Entry, start: int) -> bytes:
    span = f"bytes={start}-{min(start + BLOCK_BYTES, entry.size) - 1}"
    # If-Match, so that blocks of two versions of an object are never mixed.
    return read_bytes(entry.uri, Range=span, IfMatch=f'"{entry.stamp}"')


def read_bytes(uri: str, **conditions: str) -> bytes:
    attempts_left = ATTEMPTS
    with explained(uri):
        while True:
            reply = client().get_object(**address(uri), **conditions)
            try:
                return reply["Body"].read()
            except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
                # boto3 retries requests, but not a connection that drops during the body.
                if not (attempts_left := attempts_left - 1):
                    raise
