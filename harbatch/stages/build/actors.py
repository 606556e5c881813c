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
    for n in others:
        is_alike = sizes[n].mean() * CLEAR_LEAD > sizes[first].mean()
        if is_alike and not any(together(n, other) for other in chosen) and leads(n):
            chosen.append(n)
    return chosen


def in_box(tracks: Mapping[int, People], box: np.ndarray, time_s: float) -> list[int]:
    """The track that best fills a box at a time, if any does."""
    nearest = {n: np.abs(track.time_s - time_s).argmin() for n, track in tracks.items()}
    fits = {n: boxes.overlaps(box[None], tracks[n].box[[row]]).item() for n, row in nearest.items()}
    best = max(fits, key=fits.__getitem__)
    return [best] if fits[best] >= MIN_BOX_OVERLAP else []
