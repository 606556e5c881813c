"""The RTMPose estimator for Halpe's 26 joints, from OpenMMLab's ONNX export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from harbatch.pose import graph
from harbatch.pose.boxes import grown, sides
from harbatch.pose.interfaces import Network
from harbatch.video.frame import Frame

CROP_SIZE = (192, 256)
MARGIN = 1.25
IMAGENET_MEAN, IMAGENET_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BODY_AND_FEET = [*range(17), *range(20, 26)]  # Halpe's, less head top, neck and hip


def read_graph(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    graph.feed_images(model, model.graph.input[0].name, IMAGENET_MEAN, IMAGENET_DEVIATION)
    return graph.between(model, graph.IMAGES, ["simcc_x", "simcc_y"])


def second_stage(model: onnx.ModelProto) -> list[str]:
    """The tensors that enter and leave the backbone's second stage, where bf16 costs 4.6 AP."""
    halving = [
        node.input[0]
        for node in graph.convolutions(model)
        if any(field.name == "strides" and field.ints[0] == 2 for field in node.attribute)
    ]
    return halving[2:4]  # the stem and each stage begin by halving the picture


@dataclass(frozen=True)
class RtmPose:
    network: Network

    def __call__(self, frames: Sequence[Frame], boxes: np.ndarray) -> np.ndarray:
        regions = grown(boxes, MARGIN, CROP_SIZE[0] / CROP_SIZE[1])
        crops = [
            frame.rgb(region, CROP_SIZE) for frame, region in zip(frames, regions, strict=True)
        ]
        x, y = (bins[:, _BODY_AND_FEET] for bins in self.network(np.stack(crops)))
        shares = np.stack([x.argmax(-1) / x.shape[-1], y.argmax(-1) / y.shape[-1]], -1)
        points = regions[:, None, :2] + shares * sides(regions)[:, None]
        confidence = ((x.max(-1) + y.max(-1)) / 2).clip(0, 1)
        return np.dstack([points, confidence]).astype(np.float32)
