"""The spatial transformer, which frames a person anew, and its inverse.

An affine map is (batch, 2, 3), from a place in the result to one in the source, both from -1 to 1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harbatch.pose.topdown.resnet import WIDTHS, ResNet18

MAX_CHANGE = 0.4  # of each coefficient; under a half, so that there is always an inverse


def inverse(maps: Tensor) -> Tensor:
    a, b, x, c, d, y = maps.flatten(1).unbind(1)
    rows = torch.stack([d, -b, b * y - d * x, -c, a, c * x - a * y], 1)
    return (rows / (a * d - b * c)[:, None]).view(-1, 2, 3)


def moved(points: Tensor, maps: Tensor) -> Tensor:
    """(batch or 1, points, 2)."""
    maps = maps[:, None]
    return points[..., :1] * maps[..., 0] + points[..., 1:] * maps[..., 1] + maps[..., 2]


def places(like: Tensor) -> Tensor:
    """(rows * columns, 2): the middle of each cell of (..., rows, columns)."""
    y, x = (
        (2 * torch.arange(int(side), device=like.device, dtype=like.dtype) + 1) / int(side) - 1
        for side in like.shape[-2:]
    )
    return torch.stack([x.repeat(len(y)), y[:, None].repeat(1, len(x)).flatten()], 1)


def warped(pictures: Tensor, maps: Tensor) -> Tensor:
    """Sampled bilinearly, so that gradients reach the maps."""
    grid = moved(places(pictures)[None], maps).view(-1, *pictures.shape[2:], 2)
    return functional.grid_sample(pictures, grid, align_corners=False)


class Localiser(nn.Module):
    identity: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.resnet, self.regress = ResNet18(), nn.Linear(WIDTHS[-1], 6)
        for parameter in self.regress.parameters():  # it starts by changing nothing
            nn.init.zeros_(parameter)
        self.register_buffer("identity", torch.eye(2, 3), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        # Where a body is shows at half the size, for a quarter of the work.
        features = self.resnet(functional.avg_pool2d(pictures, 2))[-1].mean((2, 3))
        return self.identity + MAX_CHANGE * self.regress(features).tanh().view(-1, 2, 3)
