"""Geometry of boxes, which are (..., 4): x1, y1, x2, y2."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:4] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:4]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return sides(boxes).clip(0).prod(-1)


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def clipped(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))


def shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) areas of intersection."""
    a, b = a[:, None], b[None]
    shared = np.minimum(a[..., 2:4], b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])
    return shared.clip(0).prod(-1)


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(len(a), len(b)) intersection over union."""
    shared = shared_areas(a, b)
    return shared / (areas(a)[:, None] + areas(b)[None] - shared + 1e-9)


def grown(boxes: np.ndarray, margin: float, aspect: float) -> np.ndarray:
    """Boxes enlarged by `margin`, then widened or heightened to `aspect` (width over height)."""
    size = sides(boxes) * margin
    height = np.maximum(size[..., 1], size[..., 0] / aspect).clip(1)
    return around(centres(boxes), np.stack([height * aspect, height], -1))


def of_hull(hulls: np.ndarray, width: int, height: int) -> np.ndarray:
    """What a detector would draw around joints: room for the head, hands and feet."""
    margins = np.array([-0.05, -0.09, 0.05, 0.03]) * sides(hulls).max(-1, keepdims=True)
    return clipped(hulls + margins, width, height)
