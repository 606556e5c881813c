"""From frames to a network's images, on its device: only Y, U and V planes are uploaded."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harbatch.pose import cutting
from harbatch.video.colour import is_hdr, yuv_matrix
from harbatch.video.frame import Frame


class DeviceCut:
    def __init__(self, device: str) -> None:
        self._device = torch.device(device)
        self._pixels = lru_cache(maxsize=8)(self._make_pixels)

    def __call__(
        self,
        frames: Sequence[Frame],
        regions: np.ndarray,
        size: tuple[int, int],
        canvas: tuple[int, int] | None = None,
        fill: int = 0,
    ) -> Tensor:
        if any(is_hdr(frame.transfer) for frame in frames):  # tone mapping is done on the host
            return self._upload(cutting.cut(frames, regions, size, canvas, fill))
        rows = defaultdict(list)
        for n, frame in enumerate(frames):
            rows[frame].append(n)
        order = [n for alike in rows.values() for n in alike]
        maps = self._upload(np.array([_maps(frames[n], regions[n], size) for n in order]))
        colours = self._upload(np.array([_colours(frames[n]) for n in order]))
        # (planes, crops, pixels, 2), as sums: a matrix product might be rounded to TF32.
        x, y = self._pixels(size)
        maps = maps.transpose(0, 1)[:, :, None]
        grids = maps[..., 0] * x + maps[..., 1] * y + maps[..., 2]
        parts = grids.split([len(alike) for alike in rows.values()], 1)
        yuv = torch.cat([self._sample(*pair) for pair in zip(rows, parts, strict=True)])
        rgb = (yuv[:, :, None] * colours[:, None]).sum(-1)

        shape = (len(frames), *(canvas or size)[::-1], 3)
        images = torch.full(shape, fill, dtype=torch.uint8, device=self._device)
        crops = rgb.round().clamp(0, 255).to(torch.uint8).view(-1, size[1], size[0], 3)
        images[self._upload(np.array(order)), : size[1], : size[0]] = crops
        return images

    def _sample(self, frame: Frame, grids: Tensor) -> Tensor:
        """(crops, pixels, 3), less black, so that what is outside the picture is zero."""
        if frame.on_device is None:
            frame.on_device = [self._upload(plane) for plane in frame.planes]
        samples = [
            functional.grid_sample(
                plane[None, None].float() - black,
                grids[min(n, 1)][None],
                align_corners=False,
            )[0, 0]
            for n, (plane, black) in enumerate(zip(frame.on_device, frame.black, strict=True))
        ]
        return torch.stack(samples, -1)

    def _upload(self, values: np.ndarray) -> Tensor:
        """Through pinned memory, so that the copy overlaps with the next frame's preparation."""
        kind = np.dtype(np.int32) if values.dtype == np.uint16 else values.dtype
        is_gpu = self._device.type == "cuda"
        staged = torch.empty(values.shape, dtype=getattr(torch, kind.name), pin_memory=is_gpu)
        staged.numpy()[:] = values
        return staged.to(self._device, non_blocking=True)

    def _make_pixels(self, size: tuple[int, int]) -> Tensor:
        return self._upload(np.indices(size[::-1], np.float32)[::-1].reshape(2, -1, 1))


def _maps(frame: Frame, region: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(2, 2, 3): from a crop's pixels to luma's and chroma's places, which run from -1 to 1."""
    maps = []
    for plane in frame.planes[:2]:
        stored = np.array(plane.shape[::-1])
        matrix = frame.sampling(plane, region, size) * 2 / stored[:, None]
        matrix[:, 2] += 1 / stored - 1
        maps.append(matrix)
    return np.array(maps, np.float32)


def _colours(frame: Frame) -> np.ndarray:
    return yuv_matrix(frame.colorspace, frame.full_range, frame.bits)[:, :3]
