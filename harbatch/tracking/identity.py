"""Who is who: matches the people at a keyframe to tracks by motion, size and clothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from harbatch.pose import boxes
from harbatch.skeleton import BODY_AND_FEET
from harbatch.tracking.sighting import SURE, Sighting

MAX_COST = 12.0
_PLACE_SPREAD, _PLACE_SPREAD_PER_S = 0.1, 0.3  # in body lengths
_SIZE_SPREAD = 0.2  # log ratio
_COLOUR_SPREAD = 12.0  # 8-bit Lab
_UNSEEN_COST = 1.5  # so that someone in view is preferred to someone who was lost
_CROP_PX = 48


def _pairs(*ends: tuple[str, str]) -> list[list[int]]:
    return [BODY_AND_FEET.indices(*pair) for pair in ends]


# Lines on the body, two to a part, along which colour is sampled: no background gets in.
_LINES = np.array(
    [
        _pairs(("left_ear", "right_eye"), ("right_ear", "left_eye")),
        _pairs(("left_shoulder", "right_hip"), ("right_shoulder", "left_hip")),
        _pairs(("left_shoulder", "left_elbow"), ("right_shoulder", "right_elbow")),
        _pairs(("left_hip", "left_knee"), ("right_hip", "right_knee")),
        _pairs(("left_knee", "left_ankle"), ("right_knee", "right_ankle")),
    ]
)
_PART_WEIGHTS = np.array([0.5, 2, 1, 1.5, 1])


@dataclass(frozen=True)
class Look:
    colours: np.ndarray  # (parts, 3)
    weights: np.ndarray  # (parts,), zero for a part that was not seen

    @classmethod
    def of(cls, sighting: Sighting) -> "Look":
        crop = sighting.frame.rgb(sighting.box, (_CROP_PX, _CROP_PX))
        ends = sighting.keypoints[_LINES]  # (parts, lines, 2 ends, 3)
        along = np.linspace(0.2, 0.8, 7)[:, None]
        points = ends[:, :, None, 0, :2] * (1 - along) + ends[:, :, None, 1, :2] * along
        shares = (points - sighting.box[:2]) / boxes.sides(sighting.box).clip(1)
        x, y = (shares * _CROP_PX).round().astype(int).clip(0, _CROP_PX - 1).reshape(-1, 2).T
        samples = cv2.cvtColor(crop[y, x][None], cv2.COLOR_RGB2LAB).reshape(len(_LINES), -1, 3)
        seen = (ends[..., 2].mean((1, 2)) - SURE).clip(0)
        # Lightness changes with shade and with turning round, so it counts for less than hue.
        return cls(samples.mean(1) * [0.5, 1, 1], seen * _PART_WEIGHTS)

    @classmethod
    def unseen(cls) -> "Look":
        return cls(np.zeros((len(_LINES), 3)), np.zeros(len(_LINES)))

    def blended(self, newer: "Look", rate: float) -> "Look":
        old, new = self.weights * (1 - rate), newer.weights * rate
        share = (new / (old + new + 1e-9))[:, None]
        return Look(self.colours + share * (newer.colours - self.colours), old + new)


@dataclass(eq=False)
class Track:
    id: int
    last: Sighting  # at a keyframe
    look: Look
    detected_s: float  # when the detector last saw them
    velocity: np.ndarray | None = field(default=None)  # pixels a second of video

    def advance(self, sighting: Sighting, look: Look | None, crowded: bool) -> None:
        elapsed_s = sighting.frame.time_s - self.last.frame.time_s
        velocity = (boxes.centres(sighting.box) - boxes.centres(self.last.box)) / elapsed_s
        rate = min(1.0, elapsed_s / 0.8)
        self.velocity = (
            velocity if self.velocity is None else self.velocity + rate * (velocity - self.velocity)
        )
        if look:
            self.look = self.look.blended(look, rate * (0.1 if crowded else 0.5))
            self.detected_s = sighting.frame.time_s
        self.last = sighting

    def expected_box(self, time_s: float) -> np.ndarray:
        if self.velocity is None:
            return self.last.box
        return self.last.box + np.tile(self.velocity, 2) * (time_s - self.last.frame.time_s)


def match(
    tracks: Sequence[Track],
    flowed: Sequence[np.ndarray | None],
    sightings: Sequence[Sighting],
    looks: Sequence[Look],
    speed: float,
) -> dict[Track, int]:
    """Each matched track's sighting. `flowed` is where optical flow puts those still in view."""
    if not tracks or not sightings:
        return {}
    now_s = sightings[0].frame.time_s
    found = np.array([sighting.box for sighting in sightings])
    lengths = np.linalg.norm(boxes.sides(found), axis=-1)
    colours, weights = np.array([k.colours for k in looks]), np.array([k.weights for k in looks])
    costs = np.empty((len(tracks), len(sightings)))
    for row, track, flowed_box in zip(costs, tracks, flowed, strict=True):
        elapsed_s = (now_s - track.last.frame.time_s) * speed
        length = np.linalg.norm(boxes.sides(track.last.box)).clip(1)
        # Flow copes with swerves and a moving camera; steady motion copes with being walked past.
        guesses = [track.expected_box(now_s)] + ([] if flowed_box is None else [flowed_box])
        offsets = boxes.centres(found) - boxes.centres(np.array(guesses))[:, None]
        distances = np.linalg.norm(offsets, axis=-1).min(0) / np.maximum(length, lengths)
        row[:] = (distances / (_PLACE_SPREAD + _PLACE_SPREAD_PER_S * min(elapsed_s, 1))) ** 2
        row += np.minimum((np.log(lengths.clip(1) / length) / _SIZE_SPREAD) ** 2, MAX_COST / 2)
        shared = np.minimum(weights, track.look.weights) + 1e-6
        apart = np.linalg.norm(colours - track.look.colours, axis=-1)
        unlike = ((apart * shared).sum(1) / shared.sum(1) / _COLOUR_SPREAD) ** 2
        # Someone in view may change colour by walking into light; a lost person must look the same.
        row += unlike + _UNSEEN_COST if flowed_box is None else np.minimum(unlike, MAX_COST * 0.7)
    rows, columns = linear_sum_assignment(np.minimum(costs, MAX_COST))
    return {tracks[r]: int(c) for r, c in zip(rows, columns, strict=True) if costs[r, c] < MAX_COST}
