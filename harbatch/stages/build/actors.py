"""Which person a label describes."""

from collections.abc import Mapping

import numpy as np

from harbatch.pose import boxes
from harbatch.tracking.people import People

MIN_BOX_OVERLAP = 0.4
CLEAR_LEAD = 2.0
_STILL = 0.1  # how far a box's edges may range, as a share of its size
_TOGETHER = 0.2  # of the briefer one's time in view


def main_actor(tracks: Mapping[int, People]) -> list[int]:
    """The main actor's tracks, which are several if theirs breaks. Empty for a close call.

    Prominence is a person's size summed over their time in view. Of the others in view with them,
    the main actor is twice as prominent as anyone still, and four times as anyone who moves.
    """
    if len(tracks) == 1:
        return list(tracks)
    sizes = {n: np.linalg.norm(boxes.sides(track.box), axis=-1) for n, track in tracks.items()}
    prominence = {n: float(size.sum()) for n, size in sizes.items()}
    movement = {n: np.ptp(t.box, axis=0).max() / max(sizes[n].mean(), 1) for n, t in tracks.items()}

    def together(a: int, b: int) -> bool:
        shared = len(np.intersect1d(tracks[a].frame, tracks[b].frame, assume_unique=True))
        return shared > _TOGETHER * min(len(tracks[a]), len(tracks[b]))

    def leads(a: int) -> bool:
        return not any(
            prominence[a] < prominence[b] * CLEAR_LEAD ** (2 if movement[b] > _STILL else 1)
            and together(a, b)
            for b in tracks
            if b != a
        )

    first, *others = sorted(tracks, key=lambda n: -prominence[n])
    if not leads(first):
        return []
    chosen = [first]
    rest = [n for n in others if not together(first, n)]
    while found := [n for n in rest if any(_carries_on(tracks[n], tracks[m]) for m in chosen)]:
        rest.remove(found[0])
        if leads(found[0]) and not any(together(found[0], m) for m in chosen):
            chosen.append(found[0])
    # Someone else who comes before or after them could as well be the one meant.
    lead = sum(prominence[n] for n in chosen)
    return [] if any(prominence[n] * CLEAR_LEAD**2 > lead for n in rest) else chosen


def _carries_on(a: People, b: People) -> bool:
    """Whether the later track begins about where the earlier one ends, at about its size."""
    earlier, later = sorted((a, b), key=lambda track: track.frame[0])
    ends = np.array([earlier.box[-1], later.box[0]])
    small, large = np.sort(np.linalg.norm(boxes.sides(ends), axis=-1))
    return (
        large < CLEAR_LEAD * small
        and np.linalg.norm(np.diff(boxes.centres(ends), axis=0)) < small / 2
    )


def in_box(
    tracks: Mapping[int, People], box: np.ndarray, time_s: float, max_gap_s: float
) -> list[int]:
    """The track that best fills a box at a time, if any does."""
    fits = {}
    for n, track in tracks.items():
        away_s = np.abs(track.time_s - time_s)
        fits[n] = boxes.overlaps(box[None], track.box[[away_s.argmin()]]).item() * (
            away_s.min() <= max_gap_s
        )
    best = max(fits, key=fits.__getitem__)
    return [best] if fits[best] >= MIN_BOX_OVERLAP else []
