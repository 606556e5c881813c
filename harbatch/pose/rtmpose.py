"""The RTMPose estimator for Halpe's 26 joints, from OpenMMLab's ONNX export."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from harbatch.pose import graph

CROP_SIZE = (192, 256)
BINS_FOR_A_PIXEL = 2
IMAGENET_MEAN, IMAGENET_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BODY_AND_FEET = [*range(17), *range(20, 26)]  # Halpe's, less head top, neck and hip


def read_graph(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    graph.feed_images(model, model.graph.input[0].name, IMAGENET_MEAN, IMAGENET_DEVIATION)
    return graph.between(model, ["simcc_x", "simcc_y"])


def with_peaks(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each joint's best bins and their heights, so that only those leave the device."""
    for axis in ("x", "y"):
        bins = [f"simcc_{axis}"]
        model.graph.node.append(
            helper.make_node("ArgMax", bins, [f"{axis}_at"], axis=2, keepdims=0)
        )
        model.graph.node.append(
            helper.make_node("Cast", [f"{axis}_at"], [axis], to=onnx.TensorProto.FLOAT)
        )
        model.graph.node.append(
            helper.make_node("ReduceMax", bins, [f"{axis}_peak"], axes=[2], keepdims=0)
        )
    return graph.between(model, ["x", "y", "x_peak", "y_peak"])


def decode(outputs: list[np.ndarray]) -> np.ndarray:
    x, y, x_peak, y_peak = (values[:, _BODY_AND_FEET] for values in outputs)
    shares = np.stack([x, y], -1) / np.multiply(CROP_SIZE, BINS_FOR_A_PIXEL)
    return np.dstack([shares, (x_peak + y_peak) / 2])
