"""What the tracker needs of a pack, and what a pack needs of a runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from harbatch.video.frame import Frame

# uint8 RGB images (batch, height, width, 3) in; the graph's outputs, in its order, out.
Network = Callable[[np.ndarray], list[np.ndarray]]


class Detector(Protocol):
    def __call__(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        """For each frame of one video, (people, 5): a box and its score, best first."""


class Estimator(Protocol):
    def __call__(self, frames: Sequence[Frame], boxes: np.ndarray) -> np.ndarray:
        """(len(boxes), 23, 3) in the `BODY_AND_FEET` layout: the person in each frame's box."""


@dataclass(frozen=True)
class PoseModels:
    detect: Detector
    estimate: Estimator
    precision: str
