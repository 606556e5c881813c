"""Turns the timestamps that files really hold into strictly increasing times."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Picture = TypeVar("Picture")

REORDER_FRAMES = 16  # the most B-frames in a row that encoders make
MAX_STREAM_GAP_S = 10.0


def repaired(
    stamped: Iterable[tuple[float | None, Picture]], step_s: float, reorder: int, may_jump: bool
) -> Iterator[tuple[float, Picture]]:
    """Pictures keep their order, which is the decoder's; only their times change.

    AVI labels B-frames with the times of their neighbours, so times within `reorder` frames are
    sorted. `may_jump` is for broadcast streams, whose clock can also leap ahead at a splice.
    """
    times: list[float] = []
    pictures: deque[Picture] = deque()
    previous = -float("inf")

    def pop() -> tuple[float, Picture]:
        nonlocal previous
        time = heapq.heappop(times)
        previous = time if time > previous else previous + step_s / 2
        return previous, pictures.popleft()

    for time, picture in _continuous(stamped, step_s, may_jump):
        heapq.heappush(times, time)
        pictures.append(picture)
        if len(pictures) > reorder:
            yield pop()
    while pictures:
        yield pop()


def _continuous(
    stamped: Iterable[tuple[float | None, Picture]], step_s: float, may_jump: bool
) -> Iterator[tuple[float, Picture]]:
    """Fill in missing times, and join recordings whose clock starts again."""
    offset, latest = 0.0, None
    for stamp, picture in stamped:
        expected = 0.0 if latest is None else latest + step_s
        time = expected if stamp is None else stamp + offset
        leap = time - expected
        restarted = leap < -(REORDER_FRAMES + 2) * step_s or (may_jump and leap > MAX_STREAM_GAP_S)
        if latest is not None and restarted:
            offset, time = offset - leap, expected
        latest = time if latest is None else max(latest, time)
        yield time, picture
