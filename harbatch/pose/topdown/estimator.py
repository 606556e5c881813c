"""The estimator as a whole: transformer, pyramid and inverse, and what it learns from."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from harbatch.pose.topdown import transformer
from harbatch.pose.topdown.pyramid import JOINTS, Pyramid
from harbatch.pose.topdown.resnet import from_images

HARD_JOINTS = 8
PARALLEL_SHARE = 0.25  # of a batch; the branch costs most of another pass
_PEAK_CELLS = 2.5


class TopDown(nn.Module):
    def __init__(self, size: tuple[int, int], has_transformer: bool) -> None:
        super().__init__()
        self.size, self.pyramid = size, Pyramid()
        self.localiser = transformer.Localiser() if has_transformer else None

    def framed(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """What the pyramid sees, and the map from that to the crop."""
        pictures = from_images(images)
        if self.localiser is None:
            return pictures, None
        maps = self.localiser(pictures)
        return transformer.warped(pictures, maps), maps

    def forward(self, images: Tensor) -> list[Tensor]:
        """(batch, 17, 3): x and y as shares of the crop, and confidence."""
        pictures, maps = self.framed(images)
        points, confidence = summits(self.pyramid(pictures)[:, -1])
        if maps is not None:  # the inverse on the points, which loses nothing to resampling
            points = transformer.moved(points, maps)
        return [torch.cat([(points + 1) / 2, confidence], 2)]


def summits(heat: Tensor) -> tuple[Tensor, Tensor]:
    """The centre of mass of each map's top, from -1 to 1, and its height."""
    places, flat = transformer.places(heat), heat.flatten(2)
    height, cell = flat.max(2, keepdim=True)
    offsets = places - places[cell]  # (batch, joints, cells, 2)
    rows, columns = map(int, heat.shape[2:])
    apart = (offsets[..., 0] * columns / 2).square() + (offsets[..., 1] * rows / 2).square()
    weights = ((flat - height / 2).relu() + 1e-6) * (apart < (_PEAK_CELLS * _spread(heat)) ** 2)
    return weights @ places / weights.sum(2, keepdim=True), height


def _spread(heat: Tensor) -> float:
    """Of a joint's Gaussian, in cells: 2 at 256x192."""
    return max(1.3, int(heat.shape[-2]) / 32)


def bumps(points: Tensor, like: Tensor) -> Tensor:
    """The heat maps that (batch, joints, 2) should get."""
    rows, columns = like.shape[-2:]
    offsets = (transformer.places(like) - points[:, :, None]) * like.new_tensor([columns, rows]) / 2
    heat = (offsets.square().sum(-1) / (-2 * _spread(like) ** 2)).clamp(min=-30).exp()
    return heat.unflatten(-1, (rows, columns))


def errors(heat: Tensor, joints: Tensor) -> Tensor:
    """L2, (batch, levels, joints). `joints` are x, y and whether the joint is labelled."""
    squares = (heat - bumps(joints[..., :2], heat)[:, None]).square().sum((-2, -1))
    return squares * joints[:, None, :, 2] / _spread(heat) ** 2


def mined(losses: Tensor, count: int) -> Tensor:
    """The mean of each person's worst joints."""
    return losses.topk(count, -1).values.mean(-1)


class Learning(nn.Module):
    """From a batch to its summed loss."""

    def __init__(self, model: TopDown, hard_mining: bool) -> None:
        super().__init__()
        self.model, self._mined = model, HARD_JOINTS if hard_mining else JOINTS

    def forward(self, images: Tensor, joints: Tensor, centred: Tensor, parallel: bool) -> Tensor:
        """`centred` are the joints as they would be in a crop that frames the person well."""
        pictures, maps = self.model.framed(images)
        heat = self.model.pyramid(pictures)
        if maps is not None:
            heat = transformer.warped(heat.flatten(1, 2), transformer.inverse(maps)).view(
                heat.shape
            )
        losses = errors(heat, joints)
        total = (losses[:, :-1].mean((1, 2)) / 2 + mined(losses[:, -1], self._mined)).sum()
        if maps is not None and parallel:
            count = max(1, round(len(images) * PARALLEL_SHARE))
            total = total + self.parallel(pictures[:count], centred[:count]) / PARALLEL_SHARE
        return total

    def parallel(self, pictures: Tensor, centred: Tensor) -> Tensor:
        """RMPE's parallel branch: a frozen pose network with no inverse after it.

        It is right only if the transformer has centred the person, and only the transformer learns.
        """
        pyramid = self.model.pyramid.eval()
        frozen = {name: weight.detach() for name, weight in pyramid.named_parameters()}
        heat = functional_call(pyramid, frozen, (pictures,))
        pyramid.train()
        return errors(heat, centred).mean((1, 2)).sum()
