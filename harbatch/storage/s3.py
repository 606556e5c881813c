"""Objects on S3, or on a server that speaks its protocol."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, cast

from harbatch.storage.entries import Entry
from harbatch.storage.s3_client import address, client, explained
from harbatch.storage.s3_lease import claim
from harbatch.storage.s3_reading import ObjectReader

__all__ = ["claim", "delete", "open_file", "resolve", "stat", "walk", "writing"]


def resolve(uri: str) -> str:
    return "s3://" + uri[len("s3://") :].rstrip("/")


def stat(uri: str) -> Entry | None:
    if address(uri)["Key"]:
        with suppress(FileNotFoundError), explained(uri):
            head = client().head_object(**address(uri))
            return Entry(uri, head["ContentLength"], head["ETag"].strip('"'))
    return None


def walk(uri: str, wanted: Callable[[str], bool]) -> Iterator[Entry]:
    bucket, prefix = address(f"{uri}/").values()
    with explained(uri):
        pages = client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        for page in pages:
            for item in page.get("Contents", ()):
                below = "/" + item["Key"][len(prefix) :]
                name = below.rpartition("/")[2]
                if name and "/." not in below and wanted(name):
                    yield Entry(uri + below, item["Size"], item["ETag"].strip('"'))


def open_file(uri: str, known: Entry | None = None) -> IO[bytes]:
    if (entry := known or stat(uri)) is None:
        raise FileNotFoundError(2, "No such object", uri)
    return cast(IO[bytes], ObjectReader(entry))


@contextmanager
def writing(uri: str, scratch: str) -> Iterator[IO[bytes]]:
    """Uploaded, in parts if it is large, only once the whole of it has been written."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        with explained(uri):
            client().upload_fileobj(file, **address(uri))


def delete(uris: Sequence[str]) -> None:
    def delete_one(uri: str) -> None:
        with explained(uri):
            client().delete_object(**address(uri))

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(delete_one, uris))
