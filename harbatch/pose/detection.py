"""What one-stage detectors share: the frame fitted to the network, and its boxes thinned out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from harbatch.pose import boxes, cutting
from harbatch.pose.interfaces import Cut, Network
from harbatch.video.frame import Frame

PADDING = 114
STRIDE = 32
MIN_SCORE = 0.15
# One image's maps, and its size, to (candidates, 5) in its pixels.
Decode = Callable[[Sequence[np.ndarray], tuple[int, int]], np.ndarray]


@dataclass(frozen=True)
class BoxDetector:
    network: Network
    cut: Cut
    size_px: int  # of the longer side
    decode: Decode
    max_overlap: float

    def __call__(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        first = frames[0]
        scale, size = cutting.fitted(first, (self.size_px, self.size_px))
        canvas = cutting.padded(size, STRIDE)  # in place of a square, which saves 40% on 16:9
        images = self.cut(frames, np.array([first.bounds] * len(frames)), size, canvas, PADDING)
        found = [
            self._distinct(self.decode(maps, canvas).astype(np.float32))
            for maps in zip(*self.network(images), strict=True)
        ]
        for people in found:
            people[:, :4] = boxes.clipped(people[:, :4] / scale, first.width, first.height)
        return [people[boxes.areas(people) > 0] for people in found]

    def _distinct(self, found: np.ndarray) -> np.ndarray:
        corners_and_sizes = np.column_stack([found[:, :2], boxes.sides(found)]).tolist()
        kept = cv2.dnn.NMSBoxes(
            corners_and_sizes, found[:, 4].tolist(), MIN_SCORE, self.max_overlap
        )
        return found[np.array(kept, int)]
