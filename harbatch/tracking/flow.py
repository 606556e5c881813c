"""Follows a pose through frames by optical flow, at a fortieth of the estimator's cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from harbatch.pose import boxes
from harbatch.tracking.sighting import Sighting
from harbatch.video.frame import Frame

PERSON_PX = 96  # everyone is followed at this size, so that the window suits a joint
MARGIN_PX = 20
WINDOW_PX = 11
TOLERANCE = 0.06  # of the person's size, for the two worst joints
MAX_RESIDUAL = 20.0  # grey levels by which a joint's surroundings may change in one step
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)


@dataclass(frozen=True)
class Path:
    start: Sighting
    points: np.ndarray  # (frames, joints, 2), beginning with the start's
    residuals: np.ndarray  # (frames, joints)

    def until(self, step: int) -> "Path":
        return Path(self.start, self.points[: step + 1], self.residuals[: step + 1])

    def box_at(self, step: int) -> np.ndarray:
        shift = np.median((self.points[step] - self.points[0])[self.start.sure], axis=0)
        return self.start.box + np.tile(shift, 2)

    def leads_to(self, end: Sighting) -> bool:
        """Whether the flow held on to the joints, and put them where the estimator then did.

        The worst joints decide and not the mean, since one arm can be the whole action. Unsure
        joints count less: the estimator's own answer for them wanders.
        """
        confidence = np.minimum(self.start.keypoints[:17, 2], end.keypoints[:17, 2])
        weights = ((confidence - 0.25) / 0.5).clip(0, 1)
        misses = np.linalg.norm(self.points[-1, :17] - end.keypoints[:17, :2], axis=1) * weights
        if np.sqrt(np.mean(np.sort(misses)[-2:] ** 2)) > TOLERANCE * self.start.size_px:
            return False
        # A limb that darts out and back, too fast to follow, ends where it began but leaves this.
        return bool((self.residuals[:, :17] * weights).max() < MAX_RESIDUAL)


def follow(start: Sighting, frames: Sequence[Frame]) -> Path:
    """`frames` begin with the start's own, and may run backwards in time."""
    scale = max(float(boxes.sides(start.box).max()), 1.0) / PERSON_PX
    width, height = (int(side / scale) + 2 * MARGIN_PX for side in boxes.sides(start.box))
    extent = np.array([width, height]) * scale
    corner = boxes.centres(start.box) - extent / 2
    points = [start.keypoints[:, :2]]
    residuals = [np.zeros(len(start.keypoints), np.float32)]
    before = frames[0].gray([*corner, *(corner + extent)], (width, height))
    stride = np.zeros(2)
    for frame in frames[1:]:
        known = ((points[-1] - corner) / scale).astype(np.float32)
        # The crop travels with the person, by whole pixels so that its sampling stays the same.
        corner = corner + np.round(stride / scale) * scale
        after = frame.gray([*corner, *(corner + extent)], (width, height))
        found, held, residual = cv2.calcOpticalFlowPyrLK(
            before, after, known, known.copy(), None, None, (WINDOW_PX, WINDOW_PX), 2, _STOP
        )
        held = held.reshape(-1).astype(bool)
        points.append(np.where(held[:, None], found.reshape(-1, 2), known) * scale + corner)
        residuals.append(np.where(held, residual.reshape(-1), 0))
        moves = np.sort((points[-1] - points[-2])[start.sure], axis=0)
        before, stride = after, moves[len(moves) // 2]
    return Path(start, np.array(points, np.float32), np.array(residuals))
