"""One person in one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harbatch.pose import boxes, nms
from harbatch.video.frame import Frame

SURE = 0.3  # the confidence above which a joint's place can be relied on


@dataclass(frozen=True, eq=False)
class Sighting:
    frame: Frame
    box: np.ndarray  # (4,)
    keypoints: np.ndarray  # (23, 3)
    detection: float = 0.0  # the detector's score, where the box came from it
    interpolated: bool = False

    @cached_property
    def presence(self) -> float:
        """The confidence of the better half of the body, so that waist-up people score well."""
        return float(np.sort(self.keypoints[:17, 2])[-9:].mean())

    @cached_property
    def size_px(self) -> float:
        return float(np.sqrt(boxes.areas(self.box).clip(1)))

    @cached_property
    def sure(self) -> np.ndarray:
        """A mask of the reliable joints, which always has some."""
        return sure_joints(self.keypoints)

    @cached_property
    def hull(self) -> np.ndarray:
        return hulls(self.keypoints, self.sure)

    @property
    def box_from_pose(self) -> np.ndarray:
        return boxes.of_hull(self.hull, self.frame.width, self.frame.height)

    def repeats(self, others: Sequence["Sighting"]) -> np.ndarray:
        """For each of `others`, whether it is this same person."""
        if not others:
            return np.zeros(0, bool)
        return nms.same_person(self.keypoints[None], self.box[None], *stacked(others))[0]


def sure_joints(keypoints: np.ndarray) -> np.ndarray:
    """Of (..., joints, 3): those that are sure, or the best three if fewer are."""
    confidence = keypoints[..., 2]
    best = np.sort(confidence)[..., -3:]
    least = np.where(best > 0, best, SURE).min(-1, keepdims=True, initial=SURE)
    return confidence >= least * (best[..., -1:] > 0)


def hulls(keypoints: np.ndarray, sure: np.ndarray) -> np.ndarray:
    points, sure = keypoints[..., :2], sure[..., None]
    low, high = (
        points.min(-2, where=sure, initial=np.inf),
        points.max(-2, where=sure, initial=-np.inf),
    )
    return np.concatenate([low, high], -1)


def stacked(sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints and boxes."""
    return np.array([s.keypoints for s in sightings]), np.array([s.box for s in sightings])
