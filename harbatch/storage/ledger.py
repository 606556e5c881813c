"""The shards of an output, kept so that a run can be killed at any instant.

A shard is one file of the same name in each row table and in `videos`. The `videos` file is
written last and is the commit. A shard may name one that it replaces, which is then deleted,
`videos` first. Names are never reused.
"""

import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from harbatch import tables
from harbatch.errors import HarbatchError
from harbatch.storage.entries import Entry
from harbatch.storage.folder import Folder, open_parquet, row_groups

VIDEOS = "videos"
_SHARD_NAME = re.compile(r"part-[0-9a-f]{24}\.parquet")
_REPLACES = b"harbatch.replaces"
Rows = Mapping[str, Iterable[pa.Table]]  # for each row table, its rows in parts


@dataclass(frozen=True)
class Shard:
    name: str
    videos: pa.Table


def read_shards(folder: Folder, row_tables: Collection[str]) -> list[Shard]:
    """The committed shards. Changes nothing, so it is safe while a run is writing."""
    for _ in range(3):
        try:
            return _committed(_listing(folder, row_tables))
        except FileNotFoundError:  # replaced between listing and reading
            continue
    raise HarbatchError(f"The shards in {folder.uri} keep changing; wait for its run to finish.")


def _listing(folder: Folder, row_tables: Collection[str]) -> dict[str, dict[str, Entry]]:
    return {
        table: {name: e for name, e in folder.list(table).items() if _SHARD_NAME.fullmatch(name)}
        for table in (VIDEOS, *row_tables)
    }


def _committed(listing: dict[str, dict[str, Entry]]) -> list[Shard]:
    def read(name: str) -> Shard:
        entry = listing[VIDEOS][name]
        with open_parquet(entry) as parquet:
            metadata = parquet.schema_arrow.metadata or {}
            tables.check_format(metadata.get(b"harbatch.format", b"none").decode(), entry.uri)
            return Shard(name, parquet.read(use_threads=False))

    whole = sorted(set(listing[VIDEOS]).intersection(*listing.values()))
    with ThreadPoolExecutor(16) as threads:
        shards = list(threads.map(read, whole))
    replaced = {shard.videos.schema.metadata.get(_REPLACES, b"").decode() for shard in shards}
    return [shard for shard in shards if shard.name not in replaced]


def stored_schemas(folder: Folder, row_tables: Collection[str]) -> dict[str, pa.Schema]:
    """The schemas of the row tables, as far as there is a shard to read them from."""
    schemas = dict.fromkeys(row_tables, pa.schema([]))
    for shard in read_shards(folder, row_tables)[:1]:
        for table in row_tables:
            with open_parquet(folder / f"{table}/{shard.name}") as parquet:
                schemas[table] = parquet.schema_arrow
    return schemas


def all_videos(shards: Iterable[Shard]) -> pa.Table:
    return pa.concat_tables([tables.VIDEOS.empty_table(), *(shard.videos for shard in shards)])


def is_in(table: pa.Table, video_ids: Iterable[str]) -> pa.ChunkedArray:
    return pc.is_in(table["video_id"], pa.array(video_ids, pa.string()))


class Ledger:
    """Needs the folder's claim. Making one finishes whatever an interrupted run left half done."""

    def __init__(self, folder: Folder, schemas: Mapping[str, pa.Schema]) -> None:
        self._folder, self._schemas = folder, schemas
        self._changing = threading.RLock()
        listing = _listing(folder, schemas)
        self.shards = {shard.name: shard for shard in _committed(listing)}
        for table, names in listing.items():
            folder.delete(*(f"{table}/{name}" for name in names if name not in self.shards))
        self._shard_of: dict[str, str] = {}
        for shard in self.shards.values():
            self._index(shard)

    @property
    def videos(self) -> pa.Table:
        return all_videos(self.shards.values())

    def commit(
        self, video_ids: Collection[str], rows: Rows, videos: Callable[[], pa.Table]
    ) -> None:
        """Add a shard, after removing any earlier rows of its videos.

        `videos` is called once the rows have been written, so that it can count them. Threads
        may commit different videos at once.
        """
        with self._changing:
            self.remove(video_ids)
        self._write(rows, videos, replaces="")

    def remove(self, video_ids: Collection[str]) -> None:
        gone = [video_id for video_id in video_ids if video_id in self._shard_of]
        self.rewrite(gone, lambda table: table.filter(pc.invert(is_in(table, gone))))

    def rewrite(self, video_ids: Iterable[str], change: Callable[[pa.Table], pa.Table]) -> None:
        """Replace the shards that hold these videos by what `change` makes of their tables."""
        for name in sorted({self._shard_of[video_id] for video_id in video_ids}):
            old = self.shards.pop(name)
            for video_id in old.videos["video_id"].to_pylist():
                del self._shard_of[video_id]
            videos = change(old.videos)
            if len(videos) or not self.shards:  # an empty table still needs a file for its schema
                rows = {
                    t: map(change, row_groups(self._folder / f"{t}/{name}")) for t in self._schemas
                }
                self._write(rows, partial(change, old.videos), replaces=name)
            self._delete(name)

    def clear(self) -> None:
        while self.shards:
            self._delete(self.shards.popitem()[0])
        self._shard_of.clear()

    def _delete(self, name: str) -> None:
        for table in (VIDEOS, *self._schemas):
            self._folder.delete(f"{table}/{name}")

    def _write(self, rows: Rows, make_videos: Callable[[], pa.Table], replaces: str) -> None:
        name = f"part-{time.time_ns() // 1000:014x}{uuid.uuid4().hex[:10]}.parquet"
        self._folder.check_claim()
        for table, schema in self._schemas.items():
            self._folder.write_table(f"{table}/{name}", schema, rows[table])
        videos = make_videos()
        schema = tables.VIDEOS.with_metadata({**tables.VIDEOS.metadata, _REPLACES: replaces})
        with self._changing:
            self._folder.check_claim()
            self._folder.write_table(f"{VIDEOS}/{name}", schema, [videos])
            for empty in [shard.name for shard in self.shards.values() if not len(shard.videos)]:
                self._delete(self.shards.pop(empty).name)  # it only stood in for the schema
            self.shards[name] = Shard(name, videos)
            self._index(self.shards[name])

    def _index(self, shard: Shard) -> None:
        self._shard_of.update(dict.fromkeys(shard.videos["video_id"].to_pylist(), shard.name))
