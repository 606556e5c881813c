"""An output of `label`, as the commands after it read it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from harbatch import tables
from harbatch.stages.extraction import Extraction, Video, videos_of
from harbatch.stages.outputs import EXTRACT, ROW_TABLES, SEGMENTS
from harbatch.storage.folder import Folder, row_groups
from harbatch.storage.ledger import Shard, is_in, read_shards
from harbatch.storage.runs import read_run


@dataclass(frozen=True)
class Labels:
    folder: Folder
    run: dict[str, Any]
    shards: list[Shard]

    @classmethod
    def open(cls, uri: str) -> "Labels":
        folder = Folder(uri)
        return cls(folder, read_run(folder, "label"), read_shards(folder, ROW_TABLES["label"]))

    def extraction(self) -> Extraction:
        """The keypoints that it was made from."""
        return Extraction.open(self.run["keypoints"] or self.folder / EXTRACT)

    def videos(self) -> list[Video]:
        return [video for shard in self.shards for video in videos_of(shard, "", None)]

    def parts(self, video_ids: Collection[str] | None = None) -> Iterator[pa.Table]:
        for shard in self.shards:
            for table in row_groups(self.folder / f"{SEGMENTS}/{shard.name}", holding=video_ids):
                yield table if video_ids is None else table.filter(is_in(table, video_ids))

    def segments(self, video_ids: Collection[str] | None = None) -> pa.Table:
        return pa.concat_tables([tables.SEGMENTS.empty_table(), *self.parts(video_ids)])

    def by_video(self, videos: list[Video]) -> dict[Video, list[dict[str, Any]]]:
        rows: dict[str, list[dict[str, Any]]] = {video.video_id: [] for video in videos}
        for row in self.segments(rows.keys()).to_pylist():
            rows[row["video_id"]].append(row)
        return {video: rows[video.video_id] for video in videos}
