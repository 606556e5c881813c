"""The YOLOX person detector, from OpenMMLab's ONNX export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import helper
from scipy.special import expit

from harbatch.pose import boxes, graph
from harbatch.pose.interfaces import Network
from harbatch.video.frame import Frame

STRIDES = (8, 16, 32)
PADDING = 114
MIN_SCORE = 0.15
MAX_OVERLAP = 0.65


def read_graph(path: Path) -> onnx.ModelProto:
    """The convolutions alone, which take any batch and size: class, box, object for each stride."""
    model = onnx.load(path)
    # The export folds each 2x2 block of BGR into 12 channels at a fixed size, then applies a 3x3
    # convolution. A 6x6 convolution of stride 2 on RGB is the same thing at any size.
    first = graph.convolutions(model)[0]
    folded = graph.weight(model, first.input[1]).reshape(-1, 2, 2, 3, 3, 3)  # out dx dy BGR y x
    kernel = folded[:, :, :, ::-1].transpose(0, 3, 4, 2, 5, 1).reshape(-1, 3, 6, 6)
    inputs = ["rgb", graph.add_weight(model, "stem", kernel), first.input[2]]
    first.CopyFrom(helper.make_node("Conv", inputs, first.output, strides=[2, 2], pads=[2] * 4))

    flattened = {node.input[0] for node in model.graph.node if node.op_type == "Transpose"}
    heads = [node for node in graph.convolutions(model) if node.output[0] in flattened]
    for classes in heads[::3]:
        for n in (1, 2):  # keep only the first class, which is "person"
            name = classes.input[n]
            classes.input[n] = graph.add_weight(model, f"{name}.0", graph.weight(model, name)[:1])
    graph.feed_images(model, "rgb")
    return graph.between(model, graph.IMAGES, [node.output[0] for node in heads])


@dataclass(frozen=True)
class Yolox:
    network: Network
    size_px: int  # of the longer side

    def __call__(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        first = frames[0]
        scale = self.size_px / max(first.width, first.height)
        width, height = (max(1, round(side * scale)) for side in (first.width, first.height))
        # Padding to a multiple of the stride instead of a square saves 40% on 16:9.
        shape = (len(frames), height + -height % 32, width + -width % 32, 3)
        images = np.full(shape, PADDING, np.uint8)
        for image, frame in zip(images, frames, strict=True):
            image[:height, :width] = frame.rgb(frame.bounds, (width, height))
        found = [_decode(maps) for maps in zip(*self.network(images), strict=True)]
        for people in found:
            people[:, :4] = boxes.clipped(people[:, :4] / scale, first.width, first.height)
        return [people[boxes.areas(people) > 0] for people in found]


def _decode(maps: Sequence[np.ndarray]) -> np.ndarray:
    levels = []
    for n, stride in enumerate(STRIDES):
        person, box, anything = maps[3 * n : 3 * n + 3]
        scores = expit(person[0]) * expit(anything[0])
        rows, columns = np.nonzero(scores > MIN_SCORE)
        raw = box[:, rows, columns].T
        centre, size = raw[:, :2] + np.column_stack([columns, rows]), np.exp(raw[:, 2:])
        levels.append(np.column_stack([boxes.around(centre, size) * stride, scores[rows, columns]]))
    found = np.concatenate(levels).astype(np.float32)
    corners_and_sizes = np.column_stack([found[:, :2], boxes.sides(found)]).tolist()
    kept = cv2.dnn.NMSBoxes(corners_and_sizes, found[:, 4].tolist(), MIN_SCORE, MAX_OVERLAP)
    return found[np.array(kept, int)]
