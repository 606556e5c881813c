"""One picture, kept as the decoder left it. Only the regions that are asked for get converted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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

    @property
    def bounds(self) -> Region:
        return (0, 0, self.width, self.height)

    def rgb(self, region: Region, size: tuple[int, int], turn_radians: float = 0) -> np.ndarray:
        """`region` scaled to `size` (width, height): uint8 (height, width, 3), black outside."""
        black = (0 if self.full_range else 16, 128, 128)
        planes = [
            self._warp(plane, region, size, level, turn_radians)
            for plane, level in zip(self.planes, black, strict=True)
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
        # One affine map undoes rotation, pixel aspect, chroma subsampling and size changes.
        x1, y1, x2, y2 = map(float, region)
        cos, sin = np.cos(turn), np.sin(turn)
        to_shown = np.array([[cos, -sin], [sin, cos]]) * ((x2 - x1) / size[0], (y2 - y1) / size[1])
        corner = np.array([x1 + x2, y1 + y2]) / 2 - to_shown @ size / 2
        stored = np.array(plane.shape[::-1])
        to_stored = stored[:, None] * np.array(self.orientation) / (self.width, self.height)
        shift = to_stored @ (corner - ((self.width - 1) / 2, (self.height - 1) / 2))
        matrix = np.column_stack([to_stored @ to_shown, shift + (stored - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(plane, matrix, size, flags=flags, borderValue=fill << (self.bits - 8))
