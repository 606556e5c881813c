"""Joint layouts, and conversions between them. Keypoints are (..., joints, 3): x, y, confidence."""

from dataclasses import dataclass
from functools import cache

import numpy as np

_MIDPOINTS = {"neck": ("left_shoulder", "right_shoulder"), "mid_hip": ("left_hip", "right_hip")}


def _sided(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in ("left", "right"))


def _side(side: str, *parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts)


_CHAINS = [
    _side(side, *parts)
    for side in ("left", "right")
    for parts in (
        ("eye", "ear"),
        ("wrist", "elbow", "shoulder", "hip", "knee", "ankle", "heel", "big_toe"),
    )
] + [_sided("shoulder"), _sided("hip"), ("left_eye", "nose", "right_eye"), ("nose", "neck")]


@dataclass(frozen=True)
class Skeleton:
    name: str
    joints: tuple[str, ...]

    def indices(self, *names: str) -> list[int]:
        """Positions of those named joints that this layout has."""
        return [self.joints.index(name) for name in names if name in self.joints]

    @property
    def mirrored(self) -> list[int]:
        """For each joint, the one that it becomes in a mirror."""
        other = {"left": "right", "right": "left"}
        parts = (name.partition("_") for name in self.joints)
        return self.indices(*(other.get(side, side) + bar + rest for side, bar, rest in parts))

    @property
    def limbs(self) -> list[list[int]]:
        pairs = (self.indices(*chain[n : n + 2]) for chain in _CHAINS for n in range(len(chain)))
        return [pair for pair in pairs if len(pair) == 2]


COCO17 = Skeleton(
    "coco17", ("nose", *_sided("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"))
)
BODY25 = Skeleton(
    "body25",
    (
        *("nose", "neck"),
        *_side("right", "shoulder", "elbow", "wrist"),
        *_side("left", "shoulder", "elbow", "wrist"),
        "mid_hip",
        *_side("right", "hip", "knee", "ankle"),
        *_side("left", "hip", "knee", "ankle"),
        *("right_eye", "left_eye", "right_ear", "left_ear"),
        *_side("left", "big_toe", "small_toe", "heel"),
        *_side("right", "big_toe", "small_toe", "heel"),
    ),
)
COCO18 = Skeleton("coco18", tuple(name for name in BODY25.joints[:19] if name != "mid_hip"))
SKELETONS = {skeleton.name: skeleton for skeleton in (BODY25, COCO17)}

# What estimators return: COCO's joints first, so that `[:17]` is the body, then the feet.
BODY_AND_FEET = Skeleton("body_and_feet", (*COCO17.joints, *_sided("big_toe", "small_toe", "heel")))

# How far COCO's annotators disagree on each joint, relative to the person's size.
COCO_SIGMAS = np.r_[0.026, np.repeat([0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2)]


def convert(keypoints: np.ndarray, source: Skeleton, target: Skeleton) -> np.ndarray:
    """Reorder joints. Neck and mid-hip are midpoints, as in OpenPose; the rest may be absent."""
    if source == target:
        return keypoints
    result = np.zeros((*keypoints.shape[:-2], len(target.joints), 3), keypoints.dtype)
    to, of, midpoints = _conversion(source, target)
    result[..., to, :] = keypoints[..., of, :]
    for joint, ends in midpoints:
        pair = keypoints[..., ends, :]
        confidence = pair[..., 2:].min(-2)
        middle = np.concatenate([pair[..., :2].mean(-2), confidence], -1)
        result[..., joint, :] = middle * (confidence > 0)
    return result


@cache
def _conversion(
    source: Skeleton, target: Skeleton
) -> tuple[list[int], list[int], list[tuple[int, list[int]]]]:
    """Where the shared joints go and come from, and each midpoint with its two ends."""
    shared = [name for name in target.joints if name in source.joints]
    missing = [name for name in _MIDPOINTS if name in target.joints and name not in shared]
    midpoints = [(target.joints.index(name), source.indices(*_MIDPOINTS[name])) for name in missing]
    return target.indices(*shared), source.indices(*shared), midpoints
