"""Finds people in the frames between keyframes, with as few estimator calls as accuracy allows.

Where optical flow from one known pose arrives at the next, the frames between are filled from it.
Otherwise the middle frame is estimated and both halves are tried again. A gap with only one known
end is halved in the same way, until the frame where the person appears or vanishes is found.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harbatch.pose import boxes
from harbatch.pose.interfaces import Estimator
from harbatch.skeleton import BODY_AND_FEET
from harbatch.tracking import flow
from harbatch.tracking.sighting import Sighting
from harbatch.video.frame import Frame

MIN_PRESENCE_BETWEEN = 0.3  # with a sighting on both sides
MIN_PRESENCE_BEYOND = 0.45  # with one on one side only: bare background scores up to 0.4
_TORSO = BODY_AND_FEET.indices("left_shoulder", "right_shoulder", "left_hip", "right_hip")
_MAX_OVERHANG = 0.08  # of the box; the estimator sees 0.125 beyond it


@dataclass(frozen=True)
class Gap:
    """`frames` run from the start's, either way in time. The first and last are not filled."""

    track_id: int
    frames: Sequence[Frame]
    start: Sighting
    end: Sighting | None = None
    path: flow.Path | None = None  # the flow across it, if that is known already

    @property
    def middle(self) -> int:
        return (len(self.frames) - 1) // 2

    @property
    def shares(self) -> np.ndarray:
        """How far along each frame is, from 0 to 1."""
        times = np.array([frame.time_s for frame in self.frames])
        return ((times - times[0]) / (times[-1] - times[0])).astype(np.float32)


def estimate_in(
    estimate: Estimator, frames: Sequence[Frame], guesses: np.ndarray
) -> list[Sighting]:
    """Poses from guessed boxes, with a second look at anyone who reaches out of theirs."""
    if not frames:
        return []
    found = list(map(Sighting, frames, guesses, estimate(frames, guesses)))
    again = [n for n, s in enumerate(found) if s.presence > MIN_PRESENCE_BETWEEN and _overhangs(s)]
    if again:
        better = np.array([found[n].box_from_pose for n in again])
        keypoints = estimate([frames[n] for n in again], better)
        for n, box, pose in zip(again, better, keypoints, strict=True):
            found[n] = Sighting(frames[n], box, pose)
    return found


def _overhangs(sighting: Sighting) -> bool:
    seen = boxes.grown(sighting.box, 1 + 2 * _MAX_OVERHANG, 0.75)
    hull = boxes.clipped(sighting.hull, sighting.frame.width, sighting.frame.height)
    return bool((hull[:2] < seen[:2]).any() or (hull[2:] > seen[2:]).any())


def fill(gaps: list[Gap], estimate: Estimator) -> dict[Frame, dict[int, Sighting]]:
    """Sightings by frame and track. Each round of halving is one batch for the estimator."""
    found: dict[Frame, dict[int, Sighting]] = defaultdict(dict)
    while gaps := [gap for gap in gaps if len(gap.frames) > 2]:
        doubtful = []
        for gap in gaps:
            path = gap.path or flow.follow(gap.start, gap.frames)
            if gap.end and path.leads_to(gap.end):
                for sighting in _interpolated(gap, gap.end, path):
                    found[sighting.frame][gap.track_id] = sighting
            else:
                doubtful.append((gap, path))
        frames = [gap.frames[gap.middle] for gap, _ in doubtful]
        guesses = np.array([_guess(gap, path) for gap, path in doubtful])
        middles = estimate_in(estimate, frames, guesses)
        # A hidden person's box shows whoever is in front, so the pose goes to the best-fitting box.
        fits = [
            boxes.overlaps(s.box_from_pose[None], guesses[[n]]).item()
            for n, s in enumerate(middles)
        ]
        gaps = []
        for n in np.argsort(fits, kind="stable")[::-1]:
            (gap, path), middle = doubtful[n], middles[n]
            there = found[middle.frame]
            needed = MIN_PRESENCE_BETWEEN if gap.end else MIN_PRESENCE_BEYOND
            if middle.presence < needed or middle.repeats(list(there.values())).any():
                gaps += _halves(gap, path, None)
            else:
                there[gap.track_id] = _settled(middle, gap)
                gaps += _halves(gap, path, there[gap.track_id])
    return found


def _guess(gap: Gap, path: flow.Path) -> np.ndarray:
    if gap.end is None:
        return path.box_at(gap.middle)
    return gap.start.box + gap.shares[gap.middle] * (gap.end.box - gap.start.box)


def _settled(middle: Sighting, gap: Gap) -> Sighting:
    if gap.end is None:
        return replace(middle, box=middle.box_from_pose)
    # The estimator can take a back for a front. Nobody turns round twice within a gap.
    if _facing(gap.start) == _facing(gap.end) == -_facing(middle) != 0:
        return replace(middle, keypoints=middle.keypoints[BODY_AND_FEET.mirrored])
    return middle


def _facing(sighting: Sighting) -> int:
    """1 towards the camera, -1 away from it, and 0 where that is unclear."""
    shoulders, hips = sighting.keypoints[_TORSO, :2].reshape(2, 2, 2)
    across, down = shoulders[0] - shoulders[1], hips.mean(0) - shoulders.mean(0)
    width = across[0] * down[1] - across[1] * down[0]
    return int(np.sign(width)) if abs(width) > 0.4 * (down @ down) else 0


def _halves(gap: Gap, path: flow.Path, middle: Sighting | None) -> Iterator[Gap]:
    near, far = gap.frames[: gap.middle + 1], gap.frames[gap.middle :]
    yield Gap(gap.track_id, near, gap.start, middle, path.until(gap.middle))
    if middle:
        yield Gap(gap.track_id, far, middle, gap.end)
    elif gap.end:
        yield Gap(gap.track_id, far[::-1], gap.end)


def _interpolated(gap: Gap, end: Sighting, path: flow.Path) -> Iterator[Sighting]:
    """The flow's course, bent so that it ends exactly on the estimated pose."""
    start, shares = gap.start, gap.shares[:, None, None]
    keypoints = start.keypoints + shares * (end.keypoints - start.keypoints)
    course = path.points + shares * (end.keypoints[:, :2] - path.points[-1])
    detours = np.median((course - keypoints[..., :2])[:, start.sure], axis=1)
    moved_boxes = start.box + shares[:, 0] * (end.box - start.box) + np.tile(detours, 2)
    keypoints[..., :2] = course
    for n in range(1, len(gap.frames) - 1):
        yield Sighting(gap.frames[n], moved_boxes[n], keypoints[n], interpolated=True)
