"""From frames to a network's images, on the host."""

from collections.abc import Sequence

import numpy as np

from harbatch.video.frame import Frame


def cut(
    frames: Sequence[Frame],
    regions: np.ndarray,
    size: tuple[int, int],
    canvas: tuple[int, int] | None = None,
    fill: int = 0,
) -> np.ndarray:
    images = np.full((len(frames), *(canvas or size)[::-1], 3), fill, np.uint8)
    for image, frame, region in zip(images, frames, regions, strict=True):
        image[: size[1], : size[0]] = frame.rgb(region, size)
    return images


def fitted(frame: Frame, limits: tuple[int, int]) -> tuple[float, tuple[int, int]]:
    """The scale at which the whole frame just fits, and its size then."""
    scale = min(limits[0] / frame.width, limits[1] / frame.height)
    return scale, (max(1, round(frame.width * scale)), max(1, round(frame.height * scale)))


def padded(size: tuple[int, int], stride: int) -> tuple[int, int]:
    return size[0] + -size[0] % stride, size[1] + -size[1] % stride
