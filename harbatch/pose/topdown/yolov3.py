"""YOLOv3 (Redmon and Farhadi, 2018), standard or depthwise-separable: layers, boxes and loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from harbatch.pose import boxes
from harbatch.pose.detection import MIN_SCORE
from harbatch.pose.topdown.darknet import PERSON_VALUES, Darknet, Head, Layer

MAX_OVERLAP = 0.45
ANCHORS = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"
NEAR = 0.5  # the overlap from which an anchor learns a box, or a guess goes unpunished
_RARELY = -4.5  # the first logit of "an object is here"


def _convolution(filters: int, size: int, stride: int = 1, groups: int = 1) -> Layer:
    shape = {"filters": filters, "size": size, "stride": stride, "groups": groups, "pad": 1}
    return {"type": "convolutional", **shape, "batch_normalize": 1, "activation": "leaky"}


def _wide(before: int, after: int, separable: bool, stride: int = 1) -> list[Layer]:
    """A 3x3 convolution, or one for each channel and then a 1x1."""
    if separable:
        return [_convolution(before, 3, stride, before), _convolution(after, 1)]
    return [_convolution(after, 3, stride)]


def _darknet53(separable: bool) -> tuple[list[Layer], list[int]]:
    """Its layers, and which of them end a stage."""
    layers, ends = [_convolution(32, 3)], []
    for width, blocks in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        layers += _wide(width // 2, width, separable, stride=2)
        for _ in range(blocks):
            block = [_convolution(width // 2, 1), *_wide(width // 2, width, separable)]
            layers += [*block, {"type": "shortcut", "from": -len(block) - 1}]
        ends.append(len(layers) - 1)
    return layers, ends


def layers_of(
    backbone: str, *, separable_backbone: bool = True, separable_head: bool = True, classes: int = 1
) -> list[Layer]:
    layers, ends, width = [{"type": "resnet", "stage": n} for n in (1, 2, 3)], [0, 1, 2], 256
    if backbone == "darknet53":
        (layers, ends), width = _darknet53(separable_backbone), 512
    for level in range(3):  # from the coarsest
        for _ in range(3):
            branch = len(layers)
            layers += [_convolution(width, 1), *_wide(width, 2 * width, separable_head)]
        mask = ",".join(str(6 - 3 * level + n) for n in range(3))
        layers += [
            {"type": "convolutional", "filters": 3 * (5 + classes), "size": 1},
            {"type": "yolo", "anchors": ANCHORS, "mask": mask},
        ]
        if level < 2:
            width //= 2
            layers += [{"type": "route", "layers": branch}, _convolution(width, 1)]
            layers += [{"type": "upsample"}, {"type": "route", "layers": f"-1,{ends[-2 - level]}"}]
    return layers


def untrained(backbone: str) -> Darknet:
    network = Darknet(layers_of(backbone))
    for n, layer in enumerate(network.layers):
        if layer["type"] == "yolo":
            bias = network.get_parameter(f"steps.{n - 1}.0.bias").data.view(-1, PERSON_VALUES)
            bias[:, 4:] = torch.tensor([_RARELY, -_RARELY])
    return network


def _boxes(values: np.ndarray, head: Head, stride: float) -> np.ndarray:
    """(anchors, 6, rows, columns) to (anchors, rows, columns, 4)."""
    cells = np.moveaxis(np.indices(values.shape[2:])[::-1], 0, -1)
    values = np.moveaxis(values, 1, -1)
    centres = (cells + 0.5 + (expit(values[..., :2]) - 0.5) * head.reach) * stride
    return boxes.around(centres, np.exp(values[..., 2:4].clip(max=8)) * head.anchors[:, None, None])


@dataclass(frozen=True)
class Decoder:
    heads: Sequence[Head]

    def __call__(self, maps: Sequence[np.ndarray], canvas: tuple[int, int]) -> np.ndarray:
        found = []
        for values, head in zip(maps, self.heads, strict=True):
            values = values.reshape(-1, PERSON_VALUES, *values.shape[1:])
            scores = expit(values[:, 4]) * expit(values[:, 5])
            every = _boxes(values, head, canvas[0] / values.shape[-1])
            found.append(np.column_stack([every[scores > MIN_SCORE], scores[scores > MIN_SCORE]]))
        return np.concatenate(found)


def loss(
    maps: Sequence[Tensor],
    heads: Sequence[Head],
    size_px: int,
    people: Sequence[np.ndarray],
    crowds: Sequence[np.ndarray],
) -> Tensor:
    """Summed over the batch. `people` and `crowds` are each image's boxes."""
    every_anchor, total = np.concatenate([head.anchors for head in heads]), []
    for raw, head in zip(maps, heads, strict=True):
        values = raw.unflatten(1, (-1, PERSON_VALUES))  # (images, anchors, 6, rows, columns)
        stride, guesses = size_px / raw.shape[-1], values.detach().cpu().numpy()
        wanted, weights = np.zeros_like(guesses), np.zeros_like(guesses)
        for n, truth in enumerate(people):
            guessed = _boxes(guesses[n], head, stride).reshape(-1, 4)
            is_near = (boxes.overlaps(guessed, truth) > NEAR).any(1)
            is_near |= (
                boxes.shared_areas(guessed, crowds[n]) > NEAR * boxes.areas(guessed)[:, None]
            ).any(1)
            weights[n, :, 4] = ~is_near.reshape(weights[n, :, 4].shape)
            best = _likeness(truth, every_anchor).max(1, keepdims=True)
            for box, anchor in np.argwhere(
                _likeness(truth, head.anchors) >= np.minimum(best, NEAR)
            ):
                centre, size = boxes.centres(truth[box]) / stride, boxes.sides(truth[box])
                x, y = centre.astype(int).clip(0, raw.shape[-1] - 1)
                within = (centre - (x, y) - 0.5) / head.reach + 0.5
                wanted[n, anchor, :, y, x] = (*within, *np.log(size / head.anchors[anchor]), 1, 1)
                weights[n, anchor, :, y, x] = (*[2 - size.prod() / size_px**2] * 4, 1, 1)
        target, weight = (torch.from_numpy(array).to(raw.device) for array in (wanted, weights))
        errors = functional.binary_cross_entropy_with_logits(values, target, reduction="none")
        sizes = (values - target)[:, :, 2:4].square()
        total.append((torch.cat([errors[:, :, :2], sizes, errors[:, :, 4:]], 2) * weight).sum())
    return torch.stack(total).sum()


def _likeness(truth: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(boxes, anchors): their overlaps, were they in the same place."""
    return boxes.overlaps(*(boxes.around(0 * size, size) for size in (boxes.sides(truth), anchors)))
