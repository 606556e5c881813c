"""From a label row's times or frames to a possible span of its video."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from harbatch.formats.labels.rows import LabelRow
from harbatch.stages import keypoints
from harbatch.stages.extraction import Video

_END_SLACK_S = 1.0  # people round the end of a video up


def span_of(row: LabelRow, video: Video, label_fps: float) -> tuple[float, float]:
    duration_s = video.duration_s
    if row.frames:
        start_s, end_s = row.frames[0] / label_fps, (row.frames[1] + 1) / label_fps
    elif row.start_s is not None and row.end_s is not None:
        start_s, end_s = row.start_s, row.end_s
    else:
        return 0.0, duration_s
    if row.thousands_s and row.thousands_s < duration_s + _END_SLACK_S:
        raise ValueError(
            f"the time {row.thousands_s:,.0f} could mean {row.thousands_s:g} s or "
            f"{row.thousands_s / 1000:g} s; write it as one of these"
        )
    if row.excerpt_s:
        first_s, last_s = row.excerpt_s
        if start_s >= first_s and duration_s <= last_s - first_s + _END_SLACK_S:
            start_s, end_s = start_s - first_s, min(end_s - first_s, duration_s)
    if end_s <= start_s:
        raise ValueError(
            f"it runs from {start_s:g} s to {end_s:g} s; expected an end after the start"
        )
    # A damaged video is shorter than what was annotated, through no fault of the row.
    if video.status == "ok" and (start_s >= duration_s or end_s > duration_s + _END_SLACK_S):
        hint = ""
        if row.frames:
            hint = (
                f" at {label_fps:g} frames a second; if frames were counted at another rate, "
                "give --label-fps"
            )
        elif end_s % 60 == 0 and end_s / 60 <= duration_s + _END_SLACK_S:
            hint = "; a spreadsheet may have turned mm:ss into hh:mm"
        raise ValueError(
            f"it runs from {start_s:g} s to {end_s:g} s, but {video.uri} lasts "
            f"{duration_s:g} s{hint}"
        )
    return start_s, end_s


def frame_times(wanted: Sequence[tuple[Video, Iterable[int]]]) -> dict[tuple[str, int], float]:
    """By video id and frame. A rate can vary, so times are read from the keypoints around them."""
    videos = {video.video_id: video for video, _ in wanted}
    frames: dict[str, set[int]] = defaultdict(set)
    for video, numbers in wanted:
        frames[video.video_id].update(numbers)
    known = {
        n: [np.array([[0, 0], [video.frames, video.duration_s]])] for n, video in videos.items()
    }
    for uri in {video.shard_uri for video in videos.values()}:
        for video_id, people in keypoints.stretches(uri, videos, with_joints=False):
            after = np.searchsorted(people.frame, list(frames[video_id]))
            near = np.unique(np.r_[after - 1, after].clip(0, len(people) - 1))
            known[video_id].append(np.column_stack([people.frame[near], people.time_s[near]]))
    times: dict[tuple[str, int], float] = {}
    for video_id, numbers in frames.items():
        pairs = np.unique(np.concatenate(known[video_id]), axis=0)
        times |= {(video_id, n): float(np.interp(n, *pairs.T)) for n in numbers}
    return times
