"""ResNet-18, with the names that its published ImageNet weights use."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from harbatch import downloads
from harbatch.pose.packs import IMAGENET_RESNET18
from harbatch.pose.rtmpose import IMAGENET_DEVIATION, IMAGENET_MEAN

WIDTHS = (64, 128, 256, 512)  # at strides 4, 8, 16 and 32


def convolution(
    before: int, after: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    """With its batch norm."""
    layer = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after))


def from_images(images: Tensor) -> Tensor:
    """uint8 (batch, height, width, 3) to 0..1, with the channels first only in name."""
    return images.permute(0, 3, 1, 2).float() / 255


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(before, after, 3, after // before)
        self.conv2, self.bn2 = convolution(after, after, 3)
        self.downsample = convolution(before, after, 1, 2) if after > before else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, WIDTHS[0], 7, 2)
        for n, (before, after) in enumerate(zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False), 1):
            self.add_module(f"layer{n}", nn.Sequential(Block(before, after), Block(after, after)))
        for name, values in (("mean", IMAGENET_MEAN), ("deviation", IMAGENET_DEVIATION)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1) / 255, persistent=False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """RGB in 0..1 to each stage's features."""
        x = self.bn1(self.conv1((pictures - self.mean) / self.deviation)).relu()
        levels = [functional.max_pool2d(x, 3, 2, 1)]
        for n in range(len(WIDTHS)):
            levels.append(self.get_submodule(f"layer{n + 1}")(levels[-1]))
        return levels[1:]


def start_from_imagenet(network: nn.Module) -> None:
    """Every ResNet within it."""
    for module in network.modules():
        if isinstance(module, ResNet18):
            weights = load_file(downloads.fetch(IMAGENET_RESNET18)[0])
            module.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})
