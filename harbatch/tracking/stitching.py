"""Joins time ranges that were tracked apart, by the rows that they share at each cut."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from harbatch.pose import boxes
from harbatch.tracking.people import People
from harbatch.tracking.tracker import MEMORY_S

# A range is tracked from this long before its start, so that it knows who is hidden at the cut.
WARM_UP_S = MEMORY_S + 1.5


class Stitcher:
    """Takes one video's ranges in order. Frames count from each one's start: warm-up is < 0."""

    def __init__(self) -> None:
        self._previous: People | None = None
        self._first_frame = 0
        self.tracks = 0

    def add(self, people: People, frames: int) -> People:
        """The range's own rows, with the whole video's frame numbers and track ids."""
        people = replace(people, frame=people.frame + self._first_frame)
        is_own = people.frame >= self._first_frame
        ids = {} if self._previous is None else _continued(self._previous, people[~is_own])
        own = people[is_own]
        local, inverse = np.unique(own.track_id, return_inverse=True)
        for track in local.tolist():
            if track not in ids:
                ids[track] = self.tracks
                self.tracks += 1
        whole = np.array([ids[track] for track in local.tolist()], np.int32)
        own = replace(own, track_id=whole[inverse])
        self._previous = own[np.lexsort((own.track_id, own.frame))]
        self._first_frame += frames
        return self._previous


def _continued(earlier: People, warm_up: People) -> dict[int, int]:
    """The earlier id of each of the warm-up's tracks."""
    earlier = earlier[earlier.frame >= warm_up.frame.min(initial=np.iinfo(np.int32).max)]
    old_ids, old = np.unique(earlier.track_id, return_inverse=True)
    new_ids, new = np.unique(warm_up.track_id, return_inverse=True)
    votes = np.zeros((len(old_ids), len(new_ids)))
    frames = np.unique(warm_up.frame)
    # Late frames weigh most: the warm-up starts out knowing nothing.
    for frame, weight in zip(frames, np.geomspace(0.001, 1, len(frames)), strict=True):
        a, b = earlier.frame == frame, warm_up.frame == frame
        shared = boxes.overlaps(earlier.box[a], warm_up.box[b])
        votes[np.ix_(old[a], new[b])] += weight * shared * (shared > 0.5)
    pairs = zip(*linear_sum_assignment(votes, maximize=True), strict=True)
    return {int(new_ids[n]): int(old_ids[o]) for o, n in pairs if votes[o, n] > 0}
