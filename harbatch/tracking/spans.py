"""Groups frames into spans that each end on a keyframe, and finds shot cuts."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from harbatch.video.frame import Frame

MAX_SPAN_FRAMES = 32  # bounds the look-ahead's memory at high frame rates
_CUT_MIN_CHANGE = 0.4
_CUT_OVER_RECENT = 2.0
_FLAT_DEVIATION = 8.0  # grey levels: keeps noise in a blank picture from counting as change


@dataclass(frozen=True)
class Span:
    """From the previous keyframe to the next, both included. A shot begins with one frame alone."""

    frames: list[Frame]

    @property
    def begins_shot(self) -> bool:
        return len(self.frames) == 1


def slot(time_s: float, interval_s: float) -> int:
    """Which interval a time is in. Containers round times to the millisecond, hence the slack."""
    return int((time_s + min(0.002, interval_s / 10)) / interval_s)


def thinned(frames: Iterable[Frame], interval_s: float) -> Iterator[Frame]:
    """The first frame of each interval."""
    previous = None
    for frame in frames:
        if (current := slot(frame.time_s, interval_s)) != previous:
            previous = current
            yield frame


def spans(frames: Iterable[Frame], interval_s: float | None) -> Iterator[Span]:
    """Keyframes follow the clock and not a count, so a reading that starts late finds the same.

    With no interval, every frame is a keyframe.
    """
    held: list[Frame] = []
    cuts = _Cuts()
    for frame in frames:
        if cuts.begins_shot(frame):
            if len(held) > 1:
                yield Span(held)
            held = []
        held.append(frame)
        if (
            interval_s is None
            or not 1 < len(held) <= MAX_SPAN_FRAMES
            or slot(frame.time_s, interval_s) != slot(held[0].time_s, interval_s)
        ):
            yield Span(held)
            held = [frame]
    if len(held) > 1:
        yield Span(held)


class _Cuts:
    """A cut changes the picture's structure at once. Lighting does not, and a pan builds up."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._recent: deque[float] = deque([0.0], maxlen=3)

    def begins_shot(self, frame: Frame) -> bool:
        mean, deviation = (value.item() for value in cv2.meanStdDev(frame.thumbnail))
        pattern = (frame.thumbnail - np.float32(mean)) / max(deviation, _FLAT_DEVIATION)
        previous, self._previous = self._previous, pattern
        if previous is None:
            return True
        change = cv2.norm(pattern, previous, cv2.NORM_L1) / pattern.size
        is_cut = change > max(_CUT_MIN_CHANGE, _CUT_OVER_RECENT * max(self._recent))
        self._recent.append(change)
        return is_cut
