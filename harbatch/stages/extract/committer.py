"""Compacts pieces into shards, in the background so that workers never wait for it."""

import itertools
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from harbatch import tables
from harbatch.stages import keypoints
from harbatch.stages.extract.pieces import Part, outcome, read_rows
from harbatch.stages.outputs import KEYPOINTS
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import Ledger

SHARD_BYTES = 128 * 2**20  # in memory; about half of that as Parquet
_PIECES_AHEAD = 8
_SHARDS_AT_ONCE = 8  # one core cannot write Parquet as fast as a large cluster makes rows


class Committer:
    def __init__(
        self,
        folder: Folder,
        ledger: Ledger,
        schema: pa.Schema,
        videos_per_shard: int,
        failed_before: Mapping[str, tuple[str, str]],
    ) -> None:
        self._folder, self._ledger, self._schema = folder, ledger, schema
        self._videos_per_shard, self._failed_before = videos_per_shard, failed_before
        self._pending: list[list[Part]] = []
        self._pending_bytes = 0
        self._threads = ThreadPoolExecutor(_SHARDS_AT_ONCE, "commit")
        self._counting = threading.Lock()
        self._jobs: deque[Future[None]] = deque()
        self._needed: Counter[str] = Counter()  # how many of its parts each piece still holds

    def expect(self, parts: list[Part]) -> None:
        """Every saved part passes here first, and later through `add` or `discard`."""
        with self._counting:
            self._needed.update(part.piece for part in parts if part.piece)

    def add(self, parts: list[Part]) -> None:
        video, error = parts[0].video, parts[0].error
        if error and self._failed_before.get(video.uri) == (video.stamp, files.printable(error)):
            self.discard(parts)  # the table says so already
            return
        self._pending.append(parts)
        self._pending_bytes += sum(part.size for part in parts)
        if len(self._pending) >= self._videos_per_shard or self._pending_bytes >= SHARD_BYTES:
            self._flush()

    def discard(self, parts: list[Part]) -> None:
        if parts:
            self._submit(self._release, parts)

    def check(self) -> None:
        """Raises the error of a commit that failed."""
        while self._jobs and self._jobs[0].done():
            self._jobs.popleft().result()

    def finish(self) -> None:
        self._flush()
        while self._jobs:
            self._jobs.popleft().result()

    def close(self) -> None:
        """Lets the commits under way end. The pieces of later ones wait for the next run."""
        self._threads.shutdown(cancel_futures=True)

    def _submit(self, function: Any, argument: Any) -> None:
        self._jobs.append(self._threads.submit(function, argument))

    def _flush(self) -> None:
        if self._pending:
            self._submit(self._commit, self._pending)
            self._pending, self._pending_bytes = [], 0

    def _commit(self, videos: list[list[Part]]) -> None:
        rows = [_video_row(parts) for parts in videos]
        # Stitching counts the tracks, so the `videos` table can be made only after the other.
        self._ledger.commit(
            [row["video_id"] for row in rows],
            {KEYPOINTS: self._keypoints(videos, rows)},
            lambda: pa.Table.from_pylist(rows, tables.VIDEOS),
        )
        self._release([part for parts in videos for part in parts])

    def _keypoints(self, videos: list[list[Part]], rows: list[dict]) -> Iterator[pa.Table]:
        stored = self._stored([part for parts in videos for part in parts])
        for parts, row in zip(videos, rows, strict=True):
            if len(parts) == 1:
                yield next(stored)
                continue
            from harbatch.tracking.stitching import Stitcher  # SciPy is slow to import

            stitcher, row["poses"] = Stitcher(), 0
            for part in parts:
                people = stitcher.add(keypoints.to_people(next(stored)), part.frames)
                row["poses"], row["tracks"] = row["poses"] + len(people), stitcher.tracks
                yield keypoints.to_table(people, row["video_id"], self._schema)

    def _stored(self, parts: list[Part]) -> Iterator[pa.Table]:
        """Each part's rows, with a few pieces read ahead."""
        groups = [
            (piece, list(group))
            for piece, group in itertools.groupby(parts, lambda p: p.piece if p.rows else None)
        ]

        def read(piece: str | None) -> pa.Table:
            return read_rows(self._folder, piece) if piece else self._schema.empty_table()

        with ThreadPoolExecutor(_PIECES_AHEAD) as threads:
            for start in range(0, len(groups), _PIECES_AHEAD):
                pieces, members = zip(*groups[start : start + _PIECES_AHEAD], strict=True)
                for table, group in zip(threads.map(read, pieces), members, strict=True):
                    yield from (table.slice(part.first_row, part.rows) for part in group)

    def _release(self, parts: list[Part]) -> None:
        pieces = [part.piece for part in parts if part.piece]
        with self._counting:
            self._needed.subtract(pieces)
            spent = [piece for piece in set(pieces) if not self._needed[piece]]
            for piece in spent:
                del self._needed[piece]
        self._folder.delete(*spent)


def _video_row(parts: list[Part]) -> dict[str, Any]:
    first, video = parts[0], parts[0].video
    frames, last_time_s = sum(part.frames for part in parts), parts[-1].last_time_s
    fps = (frames - 1) / last_time_s if frames > 1 and last_time_s else first.header_fps
    status, problem = outcome(parts)
    return {
        "video_id": video.video_id,
        "uri": files.printable(video.uri),
        "status": status,
        "error": problem and files.printable(problem),
        "frames": frames,
        "duration_s": round(frames / fps, 6),
        "fps": round(fps, 4) if frames else 0.0,
        "width": first.width,
        "height": first.height,
        "speed": video.speed,
        "tracks": first.tracks,
        "poses": first.poses,
        "bytes": video.size,
        "stamp": video.stamp,
        "fingerprint": first.fingerprint,
    }
