"""Finds a video's rows in the tables, and draws them over it."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from harbatch.errors import UsageError
from harbatch.settings import RenderSettings
from harbatch.stages import keypoints
from harbatch.stages.extraction import Extraction, Video
from harbatch.stages.label.labelling import Labels
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import read_run
from harbatch.storage.single_file import writing_own
from harbatch.video.frame import Frame
from harbatch.video.opening import open_video
from harbatch.views import overlay

_BLANK = [np.full((2, 2), level, np.uint8) for level in (36, 128, 128)]


def render(settings: RenderSettings) -> str:
    is_labelled = read_run(Folder(settings.path), "extract", "label")["stage"] == "label"
    labels = Labels.open(settings.path) if is_labelled else None
    extraction = labels.extraction() if labels else Extraction.open(settings.path)
    (video,) = extraction.find([settings.video])
    start_s, end_s = settings.start, min(settings.end or video.duration_s, video.duration_s)
    segments = labels.segments([video.video_id]).to_pylist() if labels else []
    parts = (people for _, people in keypoints.stretches(video.shard_uri, [video.video_id]))
    people = keypoints.InOrder(parts, len(extraction.skeleton.joints))
    step_s = 1 / video.rows_per_s  # a pose stays until the next, where --fps thinned them
    with ExitStack() as stack:
        if settings.skeleton_only:
            frames = _blank_frames(video, start_s)
        else:
            frames = stack.enter_context(open_video(stack.enter_context(video.open()))).frames(
                start_s
            )
        frames = itertools.takewhile(lambda frame: frame.time_s < end_s, frames)
        if (first := next(frames, None)) is None:
            raise UsageError(
                f"There is no frame from {start_s:g} s to {end_s:g} s; {video.uri} lasts "
                f"{video.duration_s:g} s."
            )
        file = stack.enter_context(writing_own(settings.out, overlay.MARK))
        shown = (
            (f, people.between("time_s", f.time_s - 0.9 * step_s, f.time_s + 0.1 * step_s))
            for f in itertools.chain([first], frames)
        )
        overlay.write_overlay(file, shown, extraction.skeleton, segments)
    return files.resolve(settings.out)


def _blank_frames(video: Video, start_s: float) -> Iterator[Frame]:
    """The video itself is not even opened."""
    blank = Frame(0, 0, video.width, video.height, _BLANK)
    for n in itertools.count(round(start_s * video.rows_per_s)):
        yield replace(blank, index=n, time_s=n / video.rows_per_s)
