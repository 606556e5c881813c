"""The pose network: a feature pyramid for the easy joints, then bottlenecks for the hard ones.

That is the cascaded pyramid of Chen et al. (2018), on ResNet-18.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harbatch.pose.topdown.resnet import WIDTHS, ResNet18, convolution

JOINTS = 17
WIDTH = 128


class Bottleneck(nn.Module):
    def __init__(self, before: int) -> None:
        super().__init__()
        narrow = WIDTH // 2
        self.through = nn.Sequential(
            convolution(before, narrow, 1),
            nn.ReLU(),
            convolution(narrow, narrow, 3),
            nn.ReLU(),
            convolution(narrow, WIDTH, 1),
        )
        self.around = nn.Identity() if before == WIDTH else convolution(before, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.through(x) + self.around(x)).relu()


def _heat_maps() -> nn.Conv2d:
    layer = nn.Conv2d(WIDTH, JOINTS, 3, padding=1)
    for parameter in layer.parameters():  # nearly everywhere, the answer is zero
        nn.init.normal_(parameter, std=0.001)
    return layer


def _enlarged(x: Tensor, times: int) -> Tensor:
    return functional.interpolate(x, scale_factor=times, mode="bilinear") if times > 1 else x


class Pyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.resnet = ResNet18()
        self.lateral = nn.ModuleList(convolution(width, WIDTH, 1) for width in WIDTHS)
        self.rough = nn.ModuleList(_heat_maps() for _ in WIDTHS)
        # The coarser a level, the more bottlenecks it gets.
        self.refine = nn.ModuleList(
            nn.Sequential(*(Bottleneck(WIDTH) for _ in range(n))) for n in range(len(WIDTHS))
        )
        self.fine = nn.Sequential(Bottleneck(len(WIDTHS) * WIDTH), _heat_maps())

    def forward(self, pictures: Tensor) -> Tensor:
        """Heat maps at a quarter of the size, (batch, levels, joints, rows, columns).

        The refined ones are last. The pyramid's own four come before them only in training.
        """
        stages = zip(self.lateral, self.resnet(pictures), strict=True)
        levels = [lateral(features).relu() for lateral, features in stages]
        for n in reversed(range(len(levels) - 1)):
            levels[n] = levels[n] + _enlarged(levels[n + 1], 2)
        refined = [_enlarged(self.refine[n](x), 2**n) for n, x in enumerate(levels)]
        rough = [_enlarged(self.rough[n](x), 2**n) for n, x in enumerate(levels) if self.training]
        return torch.stack([*rough, self.fine(torch.cat(refined, 1))], 1)
