"""The work on one keypoint shard, in two passes: find the clips, then write the chosen ones.

Between the passes the driver sees every clip's few numbers and none of its keypoints, so it can
cap the background and balance the splits in little memory.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from harbatch import tables
from harbatch.action import clips
from harbatch.skeleton import Skeleton, convert
from harbatch.stages import keypoints
from harbatch.stages.build import actors, background
from harbatch.stages.build.annotations import Annotation, LeftOut
from harbatch.storage.folder import Folder
from harbatch.tracking.people import People

BLOCK_STEPS = 9000  # a long span is handled five minutes at a time, to keep memory flat
CLIP = np.dtype(
    [("block", "i4"), ("track", "i4"), ("start", "i8"), ("length", "i2"), ("motion", "f4")]
)


@dataclass(frozen=True)
class Shape:
    """What a dataset's clips have in common."""

    skeleton: Skeleton
    fps: float
    length: int
    stride: int


@dataclass(frozen=True, slots=True)
class Block:
    """An annotation, or a part of a long one, in steps. Its clips start before `next_first`."""

    annotation: Annotation
    first: int
    next_first: int
    end: int
    step_s: float
    everyone: bool
    is_background: bool

    @property
    def max_gap_s(self) -> float:
        return clips.max_gap_s(self.annotation.video.speed, self.annotation.video.rows_per_s)


def blocks_of(
    annotation: Annotation, shape: Shape, everyone: bool, is_background: bool
) -> Iterator[Block]:
    step_s = 1 / (shape.fps * annotation.video.speed)
    end_s = min(annotation.end_s, annotation.video.duration_s)
    first, end = clips.first_step(np.array([annotation.start_s, end_s]), step_s).tolist()
    end, size = max(end, first + 1), shape.stride * math.ceil(BLOCK_STEPS / shape.stride)
    while first < end:
        # A box says who is meant at one instant, so its span stays whole.
        is_long = end - first > 1.5 * size + shape.length and not annotation.box
        following = first + size if is_long else end
        last = min(end, following + shape.length)
        yield Block(annotation, first, following, last, step_s, everyone, is_background)
        first = following


@dataclass(frozen=True)
class Find:
    shard_uri: str
    blocks: dict[int, Block]  # by their number in the whole dataset


@dataclass(frozen=True)
class Found:
    shard_uri: str
    clips: np.ndarray  # of CLIP
    left_out: list[LeftOut]
    short_tails: int


@dataclass(frozen=True)
class Write:
    shard_uri: str
    blocks: dict[int, Block]
    skeleton: Skeleton  # the shard's
    clips: np.ndarray  # of CLIP, ordered by block
    splits: np.ndarray
    name: str


@dataclass(frozen=True)
class Written:
    name: str
    joints_present: np.ndarray  # in how many frames each one is


@dataclass(frozen=True)
class Cutter:
    out: str
    shape: Shape
    classes: Sequence[str] = ()

    def __call__(self, task: Find | Write) -> Iterator[Found | Written]:
        yield self._find(task) if isinstance(task, Find) else self._write(task)

    def _people(
        self, uri: str, blocks: dict[int, Block], with_joints: bool
    ) -> Iterator[tuple[int, People]]:
        numbers, spans_s = defaultdict(list), defaultdict(list)
        for number, block in blocks.items():
            margin_s = self.shape.length * block.step_s + block.max_gap_s
            span_s = (block.first * block.step_s - margin_s, block.end * block.step_s + margin_s)
            numbers[block.annotation.video.video_id].append(number)
            spans_s[block.annotation.video.video_id].append(span_s)
        for video_id, index, people in keypoints.spans_in(uri, spans_s, with_joints):
            yield numbers[video_id][index], people

    def _find(self, task: Find) -> Found:
        found, short_tails = [np.zeros(0, CLIP)], 0
        reasons = dict.fromkeys(task.blocks, ("nobody is in view", ""))
        with_joints = any(block.is_background for block in task.blocks.values())
        for number, people in self._people(task.shard_uri, task.blocks, with_joints):
            block, tracks = task.blocks[number], people.by_track()
            chosen, reasons[number] = _choose(block, tracks)
            for track_id in chosen:
                track = tracks[track_id]
                placed, tails = _place(block, track.time_s, self.shape)
                short_tails += 0 if block.is_background else tails
                rows = np.zeros(len(placed), CLIP)
                rows["block"], rows["track"] = number, track_id
                rows["start"], rows["length"] = placed.T
                if block.is_background and len(rows):
                    rows["motion"] = background.motion(self._cut(block, track, rows))
                found.append(rows)
        rows = np.concatenate(found)
        used = set(rows["block"].tolist())
        left_out = [
            LeftOut(block.annotation.where, *reasons[number])
            for number, block in task.blocks.items()
            if number not in used and not block.is_background
        ]
        return Found(
            task.shard_uri, np.sort(rows, order=["block", "track", "start"]), left_out, short_tails
        )

    def _write(self, task: Write) -> Written:
        schema = tables.clips(self.shape.skeleton, self.shape.length)
        present = np.zeros(len(self.shape.skeleton.joints), np.int64)
        label_ids = {name: n for n, name in enumerate(self.classes)}
        numbers = np.ascontiguousarray(task.clips["block"])

        def parts() -> Iterator[pa.Table]:
            for number, people in self._people(task.shard_uri, task.blocks, with_joints=True):
                block, span = (
                    task.blocks[number],
                    slice(*np.searchsorted(numbers, [number, number + 1])),
                )
                rows, annotation = task.clips[span], block.annotation
                cut = [
                    self._cut(block, people[people.track_id == track], rows[rows["track"] == track])
                    for track in np.unique(rows["track"])
                ]
                joints = convert(np.concatenate(cut), task.skeleton, self.shape.skeleton)
                present[:] += np.count_nonzero(joints[..., 2], axis=(0, 1))
                video_id, label_id = annotation.video.video_id, label_ids[annotation.label]
                yield tables.from_columns(
                    schema,
                    {
                        "sample_id": [
                            f"{video_id}-{track}-{label_id}-{start}"
                            for track, start in rows[["track", "start"]].tolist()
                        ],
                        "video_id": video_id,
                        "track_id": rows["track"],
                        "subject": annotation.subject,
                        "start_s": (rows["start"] * block.step_s).round(6),
                        "end_s": ((rows["start"] + rows["length"]) * block.step_s).round(6),
                        "label": annotation.label,
                        "label_id": label_id,
                        "split": task.splits[span],
                        "width": annotation.video.width,
                        "height": annotation.video.height,
                        "length": rows["length"],
                        "keypoints": joints,
                    },
                )

        Folder(self.out).write_table(task.name, schema, parts())
        return Written(task.name, present)

    def _cut(self, block: Block, track: People, rows: np.ndarray) -> np.ndarray:
        return clips.cut(
            track.time_s,
            track.keypoints,
            rows["start"],
            rows["length"],
            self.shape.length,
            block.step_s,
        )


def _choose(block: Block, tracks: dict[int, People]) -> tuple[list[int], tuple[str, str]]:
    """The tracks to cut, and the reason to give if they yield no clip."""
    annotation, video = block.annotation, block.annotation.video
    span_s = (np.array([block.first, block.end]) - 0.5) * block.step_s
    within = {
        n: track[slice(*np.searchsorted(track.time_s, span_s))] for n, track in tracks.items()
    }
    within = {n: track for n, track in within.items() if len(track)}
    if not within:
        return [], ("nobody is in view", "")
    listed = f"tracks in view from {max(0, span_s[0]):.1f} s: {', '.join(map(str, within))}"
    if annotation.track_id is not None:
        chosen, why = [n for n in within if n == annotation.track_id], "its track is not in view"
    elif annotation.box:
        box = np.array(annotation.box) * ([video.width, video.height] * 2)
        chosen = actors.in_box(
            within, box, (annotation.start_s + annotation.end_s) / 2, block.max_gap_s
        )
        why = "no track fills its box"
    elif block.everyone:
        chosen, why = list(within), ""
    else:
        chosen, why = actors.main_actor(within), "the main actor is a close call; give a track_id"
    return chosen, ("the person is in view too briefly" if chosen else why, listed)


def _place(block: Block, times_s: np.ndarray, shape: Shape) -> tuple[np.ndarray, int]:
    """The starts and lengths of one track's clips, and how many tails were too short to keep."""
    stretches = clips.unbroken(times_s, block.step_s, block.max_gap_s)
    shared = stretches.clip(block.first, block.end)
    steps = block.end - block.first
    if steps < shape.length and not block.is_background:
        # A brief action gets the frames around it, as it will have when a model labels it.
        seen = shared[:, 1] - shared[:, 0]
        if not len(seen) or 2 * seen.max() < steps:
            return np.zeros((0, 2), np.int64), 0
        first, end = stretches[seen.argmax()]
        length = min(shape.length, end - first)
        return np.array(
            [[np.clip(block.first - (length - steps) // 2, first, end - length), length]]
        ), 0
    placed, tails = [np.zeros((0, 2), np.int64)], 0
    for first, end in shared[shared[:, 1] > shared[:, 0]].tolist():
        tiled = clips.tile(first, end, shape.length, shape.stride)
        tails += end <= block.next_first and (not len(tiled) or tiled[-1].sum() < end)
        placed.append(tiled[tiled[:, 0] < block.next_first])
    return np.concatenate(placed), int(tails)
