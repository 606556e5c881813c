"""Tracks one video, or some of its time ranges. Where it is cut depends on that video alone."""

import itertools
import math
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harbatch.stages.extract.messages import Advance, Cut, Job
from harbatch.stages.extract.pieces import Part
from harbatch.tracking.people import People
from harbatch.tracking.spans import thinned
from harbatch.tracking.stitching import WARM_UP_S
from harbatch.tracking.tracker import Tracker
from harbatch.video.frame import Frame
from harbatch.video.reader import Reader

_MIN_RANGE_WARM_UPS = 10
_MIN_RANGE_BYTES = 20_000  # so that an absurd duration in a header cannot make endless ranges


class _Start(NamedTuple):
    """The first frame of a range."""

    number: int
    frame: int
    mark: str
    previous_time_s: float


class RangeTracker:
    def __init__(
        self, job: Job, reader: Reader, tracker: Tracker, fps: float | None, range_frames: int
    ) -> None:
        self._job, self._reader, self._tracker, self._fps = job, reader, tracker, fps
        self._warm_up_s = WARM_UP_S / job.video.speed
        self._range_s = max(
            range_frames / reader.header_fps,
            _MIN_RANGE_WARM_UPS * self._warm_up_s,
            reader.header_duration_s * _MIN_RANGE_BYTES / job.video.size,
        )
        self._count = max(1, round(reader.header_duration_s / self._range_s))
        self._starts: deque[_Start] = deque()
        self._held: list[People] = []
        self._undetected: list[list[float]] = []
        self._seen, self._last_index, self._time_s = 0, 0, 0.0

    def run(self) -> Iterator[Cut | Advance | tuple[Part, People]]:
        job, start_s = self._job, self._job.number * self._range_s
        if job.number == 0 and self._count > 1:
            yield Cut(job.video, self._count)
        from_s = max(0.0, start_s - self._warm_up_s)
        frames = self._reader.frames(from_s if job.seek else 0)
        if not job.seek:
            for frame in frames:
                if frame.time_s >= from_s:
                    frames = itertools.chain([frame], frames)
                    break
                yield Advance()
        frames = self._noted(frames)
        if self._fps:
            frames = thinned(frames, 1 / (self._fps * job.video.speed))

        to_the_end = not job.seek or job.number >= self._count - 1
        self._tracker.hints = np.reshape(job.hints, (-1, 4))
        told = (0, start_s)
        for key, people in self._tracker.run(frames):
            self._held.append(people)
            if key.time_s >= start_s:
                self._tracker.hints = np.zeros((0, 4))
            yield self._advance(*told)
            told = (self._seen, max(start_s, self._time_s))
            while len(self._starts) > 1 and key.index >= self._starts[1].frame:
                yield self._close()
                if not to_the_end:
                    return
        while self._starts and self._held:
            yield self._close()
            if not to_the_end:
                return

    def _noted(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Counts every decoded frame, whether or not --fps keeps it."""
        number = self._job.number - 1
        for frame in frames:
            if (current := math.floor(frame.time_s / self._range_s)) > number:
                number = current
                # Time alone is not proof: in joined recordings each time occurs more than once.
                checksum = zlib.crc32(frame.thumbnail.tobytes())
                mark = f"{frame.time_s:.3f}-{self._reader.position}-{checksum}"
                self._starts.append(_Start(number, frame.index, mark, self._time_s))
            self._seen += bool(self._starts)
            self._last_index, self._time_s = frame.index, frame.time_s
            yield frame

    def _advance(self, seen: int, time_s: float) -> Advance:
        video_s = max(0.0, self._time_s - time_s)
        share = video_s / max(self._reader.header_duration_s, self._time_s, 1e-9)
        return Advance(self._seen - seen, video_s, share * self._job.video.size)

    def _close(self) -> tuple[Part, People]:
        job, reader, start = self._job, self._reader, self._starts.popleft()
        is_first = start.number == job.number
        part = Part(
            job.video,
            start.number,
            self._count,
            damage=reader.damage,
            header_fps=reader.header_fps,
            width=reader.width,
            height=reader.height,
            sought=job.seek and job.number > 0,
            first_mark=start.mark,
            hints=job.hints if is_first else self._undetected,
        )
        people = People.joined(self._held)
        if self._starts:
            end = self._starts[0]
            part.following, part.following_mark = end.number, end.mark
            part.frames, part.last_time_s = end.frame - start.frame, end.previous_time_s
            warm_up_from_s = end.number * self._range_s - self._warm_up_s
            part.undetected = self._undetected = self._tracker.undetected_since(warm_up_from_s)
            self._held = [people[people.time_s >= warm_up_from_s]]
            people = people[people.frame < end.frame]
        else:
            part.frames, part.last_time_s = self._last_index + 1 - start.frame, self._time_s
        part.poses, part.tracks = len(people), len(np.unique(people.track_id))
        return part, replace(people, frame=people.frame - start.frame)
