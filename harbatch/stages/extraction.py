"""An output of `extract`, as the later stages read it."""

import builtins
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from harbatch.errors import UsageError
from harbatch.skeleton import SKELETONS, Skeleton
from harbatch.stages import keypoints
from harbatch.stages.outputs import KEYPOINTS
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import Shard, read_shards
from harbatch.storage.matching import VideoIndex
from harbatch.storage.runs import read_run
from harbatch.tracking.people import People


@dataclass(frozen=True, slots=True)
class Video:
    video_id: str
    uri: str
    status: str
    frames: int
    duration_s: float
    fps: float
    width: int
    height: int
    speed: float
    stamp: str
    bytes: int
    fingerprint: str
    rows_per_s: float  # less than `fps` where --fps thinned it
    shard_uri: str

    def open(self) -> IO[builtins.bytes]:
        """The file, if it is still the one that the rows came from."""
        if (entry := files.stat(self.uri)) is None or entry.stamp != self.stamp:
            raise UsageError(f"The frames of {self.uri} are needed, but it is gone or has changed.")
        return files.open_file(entry)


def videos_of(shard: Shard, shard_uri: str, max_fps: float | None) -> list[Video]:
    names = [name for name in Video.__slots__ if name in shard.videos.column_names]
    return [
        Video(
            **row,
            rows_per_s=min(row["fps"], (max_fps or math.inf) * row["speed"]),
            shard_uri=shard_uri,
        )
        for row in shard.videos.select(names).to_pylist()
    ]


def find_videos(videos: Sequence[Video], names: Sequence[str] | None, where: str) -> list[Video]:
    """The named videos in the tables' order, or with no names, all that did not fail."""
    if not names:
        return [video for video in videos if video.status != "failed"]
    index = VideoIndex([video.uri for video in videos], [video.video_id for video in videos])
    places = set()
    for name in names:
        if len(found := index.find(name)) != 1:
            raise UsageError(f"In {where}, {index.explain(name, found)}.")
        places.add(found[0])
    return [videos[n] for n in sorted(places)]


@dataclass(frozen=True)
class Extraction:
    folder: Folder
    settings: dict[str, Any]  # those that decided its rows
    shards: list[Shard]
    is_finished: bool

    @classmethod
    def open(cls, uri: str) -> "Extraction":
        folder = Folder(uri)
        run = read_run(folder, "extract")
        return cls(
            folder, run["fixed"], read_shards(folder, [KEYPOINTS]), run["state"] == "finished"
        )

    @property
    def skeleton(self) -> Skeleton:
        return SKELETONS[self.settings["skeleton"]]

    def shard_uri(self, shard: Shard) -> str:
        return self.folder / f"{KEYPOINTS}/{shard.name}"

    def videos(self, shard: Shard | None = None) -> list[Video]:
        if shard is None:
            return [video for shard in self.shards for video in self.videos(shard)]
        return videos_of(shard, self.shard_uri(shard), self.settings["fps"])

    def find(self, names: Sequence[str] | None) -> list[Video]:
        return find_videos(self.videos(), names, self.folder.uri)

    def people(self, videos: Sequence[Video]) -> Iterator[tuple[Video, Iterator[People]]]:
        """Each video with its rows in stretches. Those in which nobody was seen come too."""
        for uri, group in itertools.groupby(videos, lambda video: video.shard_uri):
            waiting = {video.video_id: video for video in group}
            found = keypoints.stretches(uri, set(waiting))
            for video_id, parts in itertools.groupby(found, lambda part: part[0]):
                yield waiting.pop(video_id), (people for _, people in parts)
            yield from ((video, iter(())) for video in waiting.values())

    def read(self, name: str) -> tuple[Video, People]:
        video, parts = next(self.people(self.find([name])))
        return video, People.joined([People.empty(len(self.skeleton.joints)), *parts])
