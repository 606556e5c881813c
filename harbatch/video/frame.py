"""One picture, kept as the decoder left it. Only the regions that are asked for get converted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from harbatch.video.colour import to_standard_range, yuv_matrix

Region = Sequence[float] | np.ndarray  # x1, y1, x2, y2 in the pixels that a player shows
# A signed permutation matrix, from the upright picture's axes to the stored ones.
Orientation = tuple[tuple[int, int], tuple[int, int]]
UPRIGHT: Orientation = ((1, 0), (0, 1))
THUMBNAIL_SIZE = (64, 48)


@dataclass(eq=False)
class Frame:
    index: int
    time_s: float
    width: int
    height: int
    planes: Sequence[np.ndarray]  # Y, U and V, each at its stored size
    orientation: Orientation = UPRIGHT
    bits: int = 8
    full_range: bool = False
    colorspace: int = 2  # FFmpeg's numbers, where 2 is "unspecified"
    transfer: int = 2
    on_device: Sequence[Any] | None = None  # the planes again, as tensors on a GPU

    @classmethod
    def of(cls, rgb: np.ndarray, index: int = 0, time_s: float = 0.0) -> "Frame":
        y, v, u = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
        return cls(index, time_s, rgb.shape[1], rgb.shape[0], (y, u, v), full_range=True)

    @property
    def black(self) -> list[int]:
        """In each plane."""
        return [level << (self.bits - 8) for level in (0 if self.full_range else 16, 128, 128)]

    @property
    def bounds(self) -> Region:
        return (0, 0, self.width, self.height)

    def rgb(self, region: Region, size: tuple[int, int], turn_radians: float = 0) -> np.ndarray:
        """`region` scaled to `size` (width, height): uint8 (height, width, 3), black outside."""
        planes = [
            self._warp(plane, region, size, level, turn_radians)
            for plane, level in zip(self.planes, self.black, strict=True)
        ]
        matrix = yuv_matrix(self.colorspace, self.full_range, self.bits)
        rgb = cv2.transform(cv2.merge(planes), matrix)
        if self.bits > 8:
            rgb = cv2.convertScaleAbs(rgb)
        return to_standard_range(rgb, self.transfer)

    def gray(self, region: Region, size: tuple[int, int]) -> np.ndarray:
        luma = self._warp(self.planes[0], region, size, 0, 0)
        return luma if self.bits == 8 else cv2.convertScaleAbs(luma, alpha=2.0 ** (8 - self.bits))

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A tiny grey picture. Each pixel averages 16 samples, which quietens sensor noise."""
        width, height = THUMBNAIL_SIZE
        sampled = self.gray(self.bounds, (4 * width, 4 * height))
        return cv2.resize(sampled, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)

    def _warp(
        self, plane: np.ndarray, region: Region, size: tuple[int, int], fill: int, turn: float
    ) -> np.ndarray:
        matrix, flags = (
            self.sampling(plane, region, size, turn),
            cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        return cv2.warpAffine(plane, matrix, size, flags=flags, borderValue=fill)

    def sampling(
        self, plane: np.ndarray, region: Region, size: tuple[int, int], turn: float = 0
    ) -> np.ndarray:
        """The (2, 3) map from a crop's pixels to a plane's.

        It undoes rotation, pixel aspect, chroma subsampling and size changes at once. Plain
        numbers are several times quicker here than arrays, and it runs for every crop.
        """
        x1, y1, x2, y2 = map(float, region)
        cos, sin, wide, high = (
            math.cos(turn),
            math.sin(turn),
            (x2 - x1) / size[0],
            (y2 - y1) / size[1],
        )
        across, down = (cos * wide, -sin * high), (sin * wide, cos * high)
        # The crop's corner, from the middle of the picture.
        x = (x1 + x2 - across[0] * size[0] - across[1] * size[1] - self.width + 1) / 2
        y = (y1 + y2 - down[0] * size[0] - down[1] * size[1] - self.height + 1) / 2
        rows = []
        for stored, (of_x, of_y) in zip(plane.shape[::-1], self.orientation, strict=True):
            a, b = stored * of_x / self.width, stored * of_y / self.height
            shift = a * x + b * y + (stored - 1) / 2
            rows.append((a * across[0] + b * down[0], a * across[1] + b * down[1], shift))
        return np.array(rows)
