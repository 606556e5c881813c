"""What the tracker needs of a pack, and what a pack needs of a runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from harbatch.video.frame import Frame

Images = Any  # uint8 RGB (batch, height, width, 3): an array, or a tensor on the network's device
Network = Callable[[Images], list[np.ndarray]]  # the graph's outputs, in its order


class Cut(Protocol):
    def __call__(
        self,
        frames: Sequence[Frame],
        regions: np.ndarray,
        size: tuple[int, int],
        canvas: tuple[int, int] | None = None,
        fill: int = 0,
    ) -> Images:
        """Each frame's region at `size` (width, height), in the top left of any larger canvas."""


class Detector(Protocol):
    def __call__(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        """For each frame of one video, (people, 5): a box and its score, best first."""


class Estimator(Protocol):
    def __call__(self, frames: Sequence[Frame], boxes: np.ndarray, /) -> np.ndarray:
        """(len(boxes), 23, 3) in the `BODY_AND_FEET` layout: the person in each frame's box."""


@dataclass(frozen=True)
class PoseModels:
    detect: Detector
    estimate: Estimator
    precision: str
