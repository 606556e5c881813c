"""Scores the windows of one keypoint shard's videos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from harbatch import tables
from harbatch.action import clips, segments
from harbatch.skeleton import COCO17, SKELETONS, Skeleton, convert
from harbatch.stages import keypoints
from harbatch.stages.extraction import Video
from harbatch.stages.stored_model import StoredModel
from harbatch.tracking.people import People

WINDOWS_OVER_A_STEP = 6
MIN_SHARE = 0.3  # of a window, which a track must last to be more than `unknown`
BLOCK_STEPS = 6000  # a long video is handled a few minutes at a time, to keep memory flat
_WINDOWS_AT_ONCE = 1024
_BATCHES_FOR_A_SIGN_OF_LIFE = 4


class Labeller:
    def __init__(self, stored: StoredModel, skeleton: Skeleton, device: str, threads: int) -> None:
        self._threads = threads if device == "cpu" else 1
        self._model, self._skeleton, self._spec = stored.load(device), skeleton, stored.spec
        self._schema = tables.windows(self._spec.classes)

    def __call__(self, videos: Sequence[Video]) -> Iterator[tuple[str, pa.Table] | None]:
        """Yields the shard's address and its windows. Many tracks and videos share a model call."""
        scored: list[Future[pa.Table]] = []
        # Whole batches side by side scale better than threads within so small a network.
        with ThreadPoolExecutor(
            self._threads, initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            for batch in _batched(self._windows(videos)):
                scored.append(pool.submit(self._score, batch))
                if len(scored) > 2 * self._threads:
                    scored[-2 * self._threads - 1].result()  # so that cutting does not run ahead
                if len(scored) % _BATCHES_FOR_A_SIGN_OF_LIFE == 0:
                    yield None
        table = pa.concat_tables([self._schema.empty_table(), *(part.result() for part in scored)])
        order = [(name, "ascending") for name in ("video_id", "track_id", "start_s")]
        yield videos[0].shard_uri, table.sort_by(order)

    def _windows(self, videos: Sequence[Video]) -> Iterator[dict[str, np.ndarray]]:
        by_id, spans_s = {video.video_id: video for video in videos}, defaultdict(list)
        for video in videos:
            step_s = 1 / (self._spec.fps * video.speed)
            margin_s = 2 * self._spec.length * step_s + clips.max_gap_s(
                video.speed, video.rows_per_s
            )
            for first_s in np.arange(0, video.duration_s, BLOCK_STEPS * step_s):
                spans_s[video.video_id].append(
                    (first_s - margin_s, first_s + BLOCK_STEPS * step_s + margin_s)
                )
        for video_id, block, people in keypoints.spans_in(videos[0].shard_uri, spans_s):
            for track in people.by_track().values():
                yield from self._cut(by_id[video_id], track, block)

    def _cut(self, video: Video, track: People, block: int) -> Iterator[dict[str, np.ndarray]]:
        size, step_s = self._spec.length, 1 / (self._spec.fps * video.speed)
        max_gap_s = clips.max_gap_s(video.speed, video.rows_per_s)
        for first, end in clips.unbroken(track.time_s, step_s, max_gap_s).tolist():
            starts = segments.window_starts(first, end, size, max(1, size // WINDOWS_OVER_A_STEP))
            if len(starts := starts[starts // BLOCK_STEPS == block]):
                lengths = np.full(len(starts), min(size, end - first))
                steps = np.column_stack([starts, starts + lengths - 1])
                times_s = (steps + np.array([0, 1])) * step_s
                frames = (
                    np.interp(steps * step_s, track.time_s, track.frame).round().astype(np.int32)
                )
                # At a stretch's ends, take in the rows that fall between two steps.
                rows = np.searchsorted(
                    track.time_s, np.array([first - 0.9, end - 0.1]) * step_s
                ) - [0, 1]
                is_edge = steps == (first, end - 1)
                frames = np.where(is_edge, track.frame[rows], frames)
                times_s = np.where(
                    is_edge, track.time_s[rows] + (0, 1 / video.rows_per_s), times_s
                ).round(6)
                yield {
                    "video_id": np.full(len(starts), video.video_id, object),
                    "track_id": np.full(len(starts), track.track_id[0]),
                    "start_s": times_s[:, 0],
                    "end_s": times_s[:, 1],
                    "start_frame": frames[:, 0],
                    "end_frame": frames[:, 1],
                    "lengths": lengths,
                    "clips": clips.cut(
                        track.time_s, track.keypoints, starts, lengths, size, step_s
                    ),
                }

    def _score(self, parts: list[dict[str, np.ndarray]]) -> pa.Table:
        columns: dict[str, Any] = {
            name: np.concatenate([p[name] for p in parts]) for name in parts[0]
        }
        joints, body = columns["clips"], self._skeleton.indices(*COCO17.joints)
        columns["visible"] = (joints[..., 2] > 0).sum(1)[:, body].mean(1) / columns["lengths"]
        joints = convert(joints, self._skeleton, SKELETONS[self._spec.skeleton])
        columns["probabilities"], columns["novelty"] = self._model.judge(joints)
        # Part of a movement is unlike the whole of it, so a short track gets the benefit of doubt.
        # But no training clip is like a mere glimpse.
        shares = columns["lengths"] / self._spec.length
        columns["novelty"] = np.where(shares < MIN_SHARE, 2, columns["novelty"] * shares)
        return tables.from_columns(self._schema, columns)


def _batched(parts: Iterator[dict[str, np.ndarray]]) -> Iterator[list[dict[str, np.ndarray]]]:
    batch, count = [], 0
    for columns in parts:
        batch.append(columns)
        if (count := count + len(columns["clips"])) >= _WINDOWS_AT_ONCE:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch
