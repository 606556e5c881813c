"""What top-down estimators share: a crop around each box, and its joints put back in the frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from harbatch.pose.boxes import grown, sides
from harbatch.pose.interfaces import Cut, Network
from harbatch.skeleton import BODY_AND_FEET
from harbatch.video.frame import Frame

MARGIN = 1.25
CROPS_AT_ONCE = 32  # bounds the memory for a crowd


@dataclass(frozen=True)
class CropEstimator:
    network: Network
    cut: Cut
    size: tuple[int, int]
    # To (crops, 17 or 23, 3): x and y as shares of the crop, and confidence.
    decode: Callable[[list[np.ndarray]], np.ndarray]

    def __call__(self, frames: Sequence[Frame], boxes: np.ndarray) -> np.ndarray:
        regions = grown(boxes, MARGIN, self.size[0] / self.size[1])
        parts = (slice(n, n + CROPS_AT_ONCE) for n in range(0, len(frames), CROPS_AT_ONCE))
        crops = (self.cut(frames[part], regions[part], self.size) for part in parts)
        found = np.concatenate([self.decode(self.network(images)) for images in crops])
        poses = np.zeros((len(boxes), len(BODY_AND_FEET.joints), 3), np.float32)
        poses[..., :2] = regions[:, None, :2] + sides(regions)[:, None] / 2  # for those it lacks
        points = regions[:, None, :2] + found[..., :2] * sides(regions)[:, None]
        poses[:, : found.shape[1]] = np.dstack([points, found[..., 2].clip(0, 1)])
        return poses


def decode_movenet(outputs: list[np.ndarray]) -> np.ndarray:
    return outputs[0][:, 0][..., [1, 0, 2]]
