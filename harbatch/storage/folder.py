"""An output folder, in which every file appears whole or not at all."""

import json
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.storage import files
from harbatch.storage.entries import Entry

WORK = "_work"


class Folder:
    """Names are relative, with forward slashes."""

    def __init__(self, uri: str) -> None:
        self.uri = files.resolve(uri)
        self.check_claim: Callable[[], None] = lambda: None

    def __truediv__(self, name: str) -> str:
        return files.join(self.uri, name)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be its only writer. Within this, `check_claim` raises if that has stopped being so."""
        with files.backend(self.uri).claim(self.uri, self / WORK) as self.check_claim:
            yield

    def check_writable(self) -> None:
        """Raises if it is not. Leaves nothing behind, not even the folder."""
        if files.is_s3(self.uri):
            self.write_bytes(name := f"{WORK}/{uuid.uuid4().hex}.tmp", b"")
            self.delete(name)
        else:
            nearest = next(p for p in (Path(self.uri), *Path(self.uri).parents) if p.exists())
            tempfile.TemporaryFile(dir=nearest).close()

    def list(self, name: str) -> dict[str, Entry]:
        """The files directly in a subfolder, by name."""
        root = self / name
        found = files.walk(root)
        return {files.name_of(e.uri): e for e in found if files.parent(e.uri) == root}

    def delete(self, *names: str) -> None:
        if names:
            self.check_claim()
            files.backend(self.uri).delete([self / name for name in names])

    def writing(self, name: str, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
        """Waiting for the disk is not worth it for files that every run writes anew."""
        return files.backend(self.uri).writing(self / name, self / WORK, durable)

    def write_bytes(self, name: str, data: bytes, durable: bool = True) -> None:
        with self.writing(name, durable) as file:
            file.write(data)

    def write_json(self, name: str, value: object) -> None:
        self.write_bytes(name, json.dumps(value, indent=2).encode() + b"\n")

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        try:
            return json.loads(files.read_bytes(self / name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise UsageError(f"{self / name} is not the JSON that was expected: {error}.") from None

    def write_table(self, name: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        """Streams `parts` into one Parquet file, gathering small ones into row groups."""
        with self.writing(name) as file, tables.parquet_writer(file, schema) as writer:
            waiting: list[pa.Table] = []
            rows = size = 0
            for part in parts:
                waiting.append(part)
                rows, size = rows + len(part), size + part.nbytes
                if rows >= tables.ROW_GROUP_ROWS or size >= tables.ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(waiting), 2 * tables.ROW_GROUP_ROWS)
                    waiting, rows, size = [], 0, 0
            if rows:
                writer.write_table(pa.concat_tables(waiting))


@contextmanager
def open_parquet(file: str | Entry) -> Iterator[pq.ParquetFile]:
    with files.open_file(file) as opened:
        try:
            yield pq.ParquetFile(opened)
        except pa.ArrowInvalid as error:
            uri = file if isinstance(file, str) else file.uri
            raise UsageError(f"{uri} is not a readable Parquet file: {error}") from None


def row_groups(
    file: str | Entry, columns: list[str] | None = None, holding: Collection[str] | None = None
) -> Iterator[pa.Table]:
    """With `holding`, only those that have a row of one of these videos."""
    with open_parquet(file) as parquet:
        for number in range(parquet.num_row_groups):
            read = partial(parquet.read_row_group, number, use_threads=False)
            if holding is None or any(
                found in holding for found in read(["video_id"])[0].unique().to_pylist()
            ):
                yield read(columns)
