"""Google's BlazePose estimator. It suits whole bodies and fails on cut-off ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from harbatch.pose.boxes import around, centres, sides
from harbatch.pose.interfaces import Network
from harbatch.video.frame import Frame

CROP_PX = 256
MARGIN = 1.25
_HIPS, _ABOVE_HEAD = 33, 34  # extra points, which say how to frame the body
# BlazePose has one point for the toes, so the small toes (-1) are absent.
_BODY_AND_FEET = np.array([0, 2, 5, 7, 8, *range(11, 17), *range(23, 29), 31, 32, -1, -1, 29, 30])


@dataclass(frozen=True)
class BlazePose:
    network: Network

    def __call__(self, frames: Sequence[Frame], boxes: np.ndarray) -> np.ndarray:
        people = []
        for frame, box in zip(frames, boxes, strict=True):
            points = self._look(frame, centres(box), sides(box).max() * MARGIN, 0)
            # It was trained on bodies that are upright and centred on the hips: look again so.
            up = points[_ABOVE_HEAD, :2] - points[_HIPS, :2]
            side, turn = 2 * np.hypot(*up) * MARGIN, np.arctan2(up[0], -up[1])
            people.append(self._look(frame, points[_HIPS, :2], side, turn)[_BODY_AND_FEET])
        keypoints = np.array(people, np.float32)
        keypoints[:, _BODY_AND_FEET < 0, 2] = 0
        return keypoints

    def _look(self, frame: Frame, centre: np.ndarray, side: float, turn: float) -> np.ndarray:
        """(39, 3) from a square that is turned about its centre."""
        crop = frame.rgb(around(centre, np.full(2, side)), (CROP_PX, CROP_PX), turn)
        landmarks, person = self.network(crop[None].astype(np.float32) / 255)[:2]
        landmarks = landmarks.reshape(39, 5)  # x, y, z, visibility, presence
        cos, sin = np.cos(turn), np.sin(turn)
        points = centre + (landmarks[:, :2] / CROP_PX - 0.5) * side @ [[cos, sin], [-sin, cos]]
        return np.column_stack([points, expit(landmarks[:, 4]) * person.item()])
