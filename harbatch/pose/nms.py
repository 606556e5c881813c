"""Euclidean pose NMS: two boxes on one person give one pose.

The rule is RMPE's (Fang et al., 2017), with distances relative to the person's size, so that it
treats near and distant people alike.
"""

import numpy as np

from harbatch.pose.boxes import sides

MATCH_RADIUS = 0.06  # of the longer side of the smaller box
MIN_CONFIDENCE = 0.3
DUPLICATE_SHARE = 0.6
# The face counts once, by the nose: five close points would merge people who put heads together.
_JOINTS = [0, *range(5, 17)]


def same_person(
    keypoints: np.ndarray, boxes: np.ndarray, other_keypoints: np.ndarray, other_boxes: np.ndarray
) -> np.ndarray:
    """(poses, other poses): whether most of the joints that both show coincide."""
    a, b = keypoints[:, None, _JOINTS], other_keypoints[None, :, _JOINTS]
    size = np.minimum(sides(boxes).max(-1)[:, None], sides(other_boxes).max(-1)[None])
    close = np.linalg.norm(a[..., :2] - b[..., :2], axis=-1) < MATCH_RADIUS * size[..., None]
    shown = np.minimum(a[..., 2], b[..., 2]) > MIN_CONFIDENCE
    return (close & shown).sum(-1) >= np.maximum(DUPLICATE_SHARE * shown.sum(-1), 2)


def distinct(keypoints: np.ndarray, boxes: np.ndarray, scores: np.ndarray) -> list[int]:
    """Indices of the poses to keep, best first."""
    same = same_person(keypoints, boxes, keypoints, boxes)
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if not same[index, kept].any():
            kept.append(int(index))
    return kept
