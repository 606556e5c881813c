"""Labels the videos of one keypoint shard."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from harbatch import tables
from harbatch.action import clips, segments
from harbatch.skeleton import SKELETONS, Skeleton, convert
from harbatch.stages import keypoints
from harbatch.stages.extraction import Video
from harbatch.stages.stored_model import StoredModel
from harbatch.tracking.people import People

WINDOWS_OVER_A_STEP = 6
_WINDOWS_AT_ONCE = 4096


@dataclass
class _Stretch:
    """An unbroken part of one track, and its windows."""

    video: Video
    track: People
    step_s: float
    starts: np.ndarray
    length: int  # of each window, before padding


class Labeller:
    def __init__(self, stored: StoredModel, skeleton: Skeleton, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self._model, self._skeleton = stored.load(device), skeleton
        self._spec = self._model.spec
        self._window_schema = tables.windows(self._spec.classes)

    def __call__(self, videos: Sequence[Video]) -> Iterator[tuple[str, pa.Table, pa.Table]]:
        """Yields the shard's address, its segments and its windows."""
        segment_rows: list[dict] = []
        windows = [self._window_schema.empty_table()]
        for batch in _batched(self._stretches(videos)):
            columns = defaultdict(list)
            for stretch, scores in zip(batch, self._score(batch), strict=True):
                segment_rows += self._segments(stretch, scores)
                columns["video_id"].append(np.full(len(scores), stretch.video.video_id, object))
                columns["track_id"].append(np.full(len(scores), stretch.track.track_id[0]))
                columns["start_s"].append((stretch.starts * stretch.step_s).round(6))
                columns["end_s"].append(
                    ((stretch.starts + stretch.length) * stretch.step_s).round(6)
                )
                columns["probabilities"].append(scores)
            joined = {name: np.concatenate(parts) for name, parts in columns.items()}
            windows.append(tables.from_columns(self._window_schema, joined))
        yield (
            videos[0].shard_uri,
            pa.Table.from_pylist(segment_rows, tables.SEGMENTS),
            pa.concat_tables(windows),
        )

    def _stretches(self, videos: Sequence[Video]) -> Iterator[_Stretch]:
        by_id, size = {video.video_id: video for video in videos}, self._spec.length
        stride = max(1, size // WINDOWS_OVER_A_STEP)
        found = keypoints.stretches(videos[0].shard_uri, by_id)
        for video_id, parts in itertools.groupby(found, lambda part: part[0]):
            video = by_id[video_id]
            step_s = 1 / (self._spec.fps * video.speed)
            max_gap_s = clips.max_gap_s(video.speed, video.rows_per_s)
            for track in People.joined([people for _, people in parts]).by_track().values():
                for first, end in clips.unbroken(track.time_s, step_s, max_gap_s).tolist():
                    starts = segments.window_starts(first, end, size, stride)
                    rows = np.searchsorted(
                        track.time_s,
                        [first * step_s - max_gap_s / 2, (end - 1) * step_s + max_gap_s / 2],
                    )
                    yield _Stretch(
                        video, track[slice(*rows)], step_s, starts, min(size, end - first)
                    )

    def _score(self, batch: Sequence[_Stretch]) -> list[np.ndarray]:
        """Probabilities for each stretch. Windows of many short stretches share a model call."""
        scores, waiting = [], []
        for stretch in batch:
            track = stretch.track
            for offset in range(0, len(stretch.starts), _WINDOWS_AT_ONCE):
                starts = stretch.starts[offset : offset + _WINDOWS_AT_ONCE]
                lengths = np.full(len(starts), stretch.length)
                waiting.append(
                    clips.cut(
                        track.time_s,
                        track.keypoints,
                        starts,
                        lengths,
                        self._spec.length,
                        stretch.step_s,
                    )
                )
                if len(starts) == _WINDOWS_AT_ONCE or stretch is batch[-1]:
                    joints = convert(
                        np.concatenate(waiting), self._skeleton, SKELETONS[self._spec.skeleton]
                    )
                    scores.append(self._model.probabilities(joints))
                    waiting = []
        return np.split(np.concatenate(scores), np.cumsum([len(s.starts) for s in batch])[:-1])

    def _segments(self, stretch: _Stretch, scores: np.ndarray) -> Iterator[dict]:
        track, video = stretch.track, stretch.video
        per_step = segments.step_probabilities(stretch.starts, stretch.length, scores)
        decoded = segments.decode(per_step, self._spec.length)
        # Each boundary goes to the row nearest to it, so that frames and times agree.
        changes_s = (
            stretch.starts[0] + np.array([first for first, _, _ in decoded[1:]])
        ) * stretch.step_s
        rows = [
            0,
            *np.searchsorted(track.time_s, changes_s - 0.5 / video.rows_per_s).tolist(),
            len(track),
        ]
        last_end_s = min(track.time_s[-1] + 1 / video.rows_per_s, video.duration_s)
        for (first, end, label), row, next_row in zip(decoded, rows, rows[1:], strict=False):
            if row < next_row:
                is_last = next_row == len(track)
                yield {
                    "video_id": video.video_id,
                    "uri": video.uri,
                    "track_id": track.track_id[0],
                    "label": self._spec.classes[label],
                    "confidence": per_step[first:end, label].mean(),
                    "start_s": track.time_s[row],
                    "end_s": round(last_end_s, 6) if is_last else track.time_s[next_row],
                    "start_frame": track.frame[row],
                    "end_frame": track.frame[-1] if is_last else track.frame[next_row] - 1,
                }


def _batched(stretches: Iterator[_Stretch]) -> Iterator[list[_Stretch]]:
    batch, windows = [], 0
    for stretch in stretches:
        batch.append(stretch)
        if (windows := windows + len(stretch.starts)) >= _WINDOWS_AT_ONCE:
            yield batch
            batch, windows = [], 0
    if batch:
        yield batch
