"""Poses from another estimator, before they are tracked."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from harbatch.errors import UsageError
from harbatch.skeleton import BODY25, Skeleton, convert

MAX_FRAME = 10**8


@dataclass(frozen=True)
class PoseVideo:
    uri: str
    frames: int
    poses: dict[int, list[np.ndarray]]  # by frame: (25, 3) for each person


def parse(uri: str, data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{uri} is not JSON: {error}.") from None


def body25(uri: str, numbers: Any, layouts: dict[int, Skeleton]) -> np.ndarray:
    """One person's flat list of x, y and confidence, whose length tells which layout it is."""
    try:
        joints = np.array(numbers, np.float32).reshape(-1, 3)
        layout = layouts[len(joints)]
    except (ValueError, TypeError, KeyError):
        counts = " or ".join(map(str, layouts))
        raise UsageError(
            f"{uri} has the keypoints {str(numbers)[:60]}...; expected x, y and "
            f"confidence for {counts} joints."
        ) from None
    joints[~(np.isfinite(joints).all(1) & (joints[:, 2] > 0))] = 0
    return convert(joints[: len(layout.joints)], layout, BODY25)
