"""The YOLOX person detector, from OpenMMLab's ONNX export."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from scipy.special import expit

from harbatch.pose import boxes, graph
from harbatch.pose.detection import MIN_SCORE

STRIDES = (8, 16, 32)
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
    return graph.between(model, [node.output[0] for node in heads])


def decode(maps: Sequence[np.ndarray], _canvas: tuple[int, int]) -> np.ndarray:
    levels = []
    for n, stride in enumerate(STRIDES):
        person, box, anything = maps[3 * n : 3 * n + 3]
        scores = expit(person[0]) * expit(anything[0])
        rows, columns = np.nonzero(scores > MIN_SCORE)
        raw = box[:, rows, columns].T
        centre, size = raw[:, :2] + np.column_stack([columns, rows]), np.exp(raw[:, 2:])
        levels.append(np.column_stack([boxes.around(centre, size) * stride, scores[rows, columns]]))
    return np.concatenate(levels)
