"""Objects on S3, or on a server that speaks its protocol."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from harbatch.storage.entries import Entry
from harbatch.storage.s3_client import address, client, explained
from harbatch.storage.s3_lease import claim
from harbatch.storage.s3_reading import ObjectReader, read_bytes

__all__ = ["claim", "delete", "open_file", "read_bytes", "resolve", "stat", "walk", "writing"]


def resolve(uri: str) -> str:
    return "s3://" + uri[len("s3://") :].rstrip("/")


def stat(uri: str) -> Entry | None:
    if address(uri)["Key"]:
        with suppress(FileNotFoundError), explained(uri):
            head = client().head_object(**address(uri))
            return Entry(uri, head["ContentLength"], head["ETag"].strip('"'))
    return None


def walk(uri: str, wanted: Callable[[str], bool]) -> Iterator[Entry]:
    """Pages come one after another, so a few large subfolders are listed side by side."""
    bucket, prefix = address(f"{uri}/").values()

    def entries(page: dict[str, Any]) -> Iterator[Entry]:
        for item in page.get("Contents", ()):
            below = "/" + item["Key"][len(prefix) :]
            name = below.rpartition("/")[2]
            if name and "/." not in below and wanted(name):
                yield Entry(uri + below, item["Size"], item["ETag"].strip('"'))

    def under(folder: str) -> list[Entry]:
        pages = client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder)
        return [entry for page in pages for entry in entries(page)]

    with explained(uri):
        top = client().list_objects_v2(Bucket=bucket, Prefix=prefix, Delimiter="/")
        folders = [folder["Prefix"] for folder in top.get("CommonPrefixes", ())]
        if top["IsTruncated"]:
            folders = [prefix]
        else:
            yield from entries(top)
        with ThreadPoolExecutor(16) as threads:
            for found in threads.map(under, folders):
                yield from found


def open_file(uri: str, known: Entry | None = None) -> IO[bytes]:
    if (entry := known or stat(uri)) is None:
        raise FileNotFoundError(2, "No such object", uri)
    return cast(IO[bytes], ObjectReader(entry))


@contextmanager
def writing(uri: str, scratch: str, durable: bool = True) -> Iterator[IO[bytes]]:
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
