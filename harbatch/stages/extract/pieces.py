"""Finished work that waits under `_work/` for a shard. Pieces are immutable and survive a crash."""

import json
import re
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from harbatch.storage import files
from harbatch.storage.folder import WORK, Folder
from harbatch.storage.sources import Source

PIECES = f"{WORK}/pieces"
_NAME = re.compile(r"[0-9a-f]{32}\.arrow")


@dataclass
class Part:
    """The result for one time range of a video. Most videos have a single range."""

    video: Source
    number: int = 0
    count: int = 1  # how many ranges the header's duration suggests
    following: int | None = None  # the range of the next frame; None where the video ends
    error: str | None = None  # the video failed
    is_own_fault: bool = True  # its content is to blame, and not the disk, network or machine
    damage: str | None = None
    frames: int = 0
    last_time_s: float = 0.0
    header_fps: float = 1.0
    width: int = 0
    height: int = 0
    fingerprint: str = ""
    poses: int = 0
    tracks: int = 0
    # What proves that neighbouring ranges meet: the time, place and checksum of a frame.
    sought: bool = False
    first_mark: str = ""
    following_mark: str = ""
    # People whom the detector misses at the cut, and whom the next range must be told about.
    undetected: list[list[float]] = field(default_factory=list)
    hints: list[list[float]] = field(default_factory=list)
    # Where its rows are.
    piece: str | None = None
    first_row: int = 0
    rows: int = 0
    size: int = 0

    @property
    def is_whole(self) -> bool:
        return self.number == 0 and self.following is None


def outcome(parts: Sequence[Part]) -> tuple[str, str | None]:
    """A video's status and error."""
    if parts[0].error:
        return "failed", parts[0].error
    damage = next((part.damage for part in parts if part.damage), None)
    return "partial" if damage else "ok", damage


def write_piece(folder: Folder, results: Sequence[tuple[Part, pa.Table]]) -> list[Part]:
    name, first_row = f"{PIECES}/{uuid.uuid4().hex}.arrow", 0
    for part, rows in results:
        part.piece, part.first_row, part.rows, part.size = name, first_row, len(rows), rows.nbytes
        first_row += len(rows)
    parts = [part for part, _ in results]
    table = pa.concat_tables(rows for _, rows in results).combine_chunks()
    schema = table.schema.with_metadata({"parts": json.dumps([vars(part) for part in parts])})
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with folder.writing(name) as file, pa.ipc.new_file(file, schema, options=options) as writer:
        writer.write_table(table)
    return parts


def read_rows(folder: Folder, piece: str) -> pa.Table:
    return pa.ipc.open_file(files.read_bytes(folder / piece)).read_all()


def find_parts(folder: Folder) -> list[Part]:
    def read(name: str) -> list[Part]:
        try:
            with files.open_file(entries[name]) as file:
                listed = json.loads(pa.ipc.open_file(file).schema.metadata[b"parts"])
        except FileNotFoundError:  # a live run has just committed it
            return []
        return [Part(**{**fields, "video": Source(*fields["video"])}) for fields in listed]

    entries = folder.list(PIECES)
    with ThreadPoolExecutor(16) as threads:
        found = threads.map(read, sorted(filter(_NAME.fullmatch, entries)))
        return [part for parts in found for part in parts]
