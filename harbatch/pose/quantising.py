"""Turns a network's convolutions to int8, from ranges that `benchmarks.int8` measured beforehand.

Plain int8 ruins RTMPose. Here each input channel has its own step, which is folded into the
weights; the mean error of rounding those is taken out of the bias; and the few layers that still
suffer have no ranges, and stay in fp32.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import openvino as ov
from openvino import opset13 as ops

RANGES = Path(__file__).with_name("int8")
# Seven bits: without VNNI, a CPU adds two products in 16 bits, which eight would overflow.
_WEIGHT_STEPS = 63
_HEADROOM = 1.3  # a coarser step costs next to nothing, and clipping a great deal


def ranges_file(sha256: str) -> Path:
    return RANGES / f"{sha256[:16]}.npz"


def convolutions(model: ov.Model) -> dict[str, ov.Node]:
    nodes = model.get_ordered_ops()
    return {n.get_friendly_name(): n for n in nodes if n.get_type_name() == "Convolution"}


def quantise(model: ov.Model, ranges: Mapping[str, np.ndarray]) -> ov.Model:
    """`ranges` are (3, channels) for some convolutions: their input's lows, highs and means."""
    rounded = {}
    for name, node in convolutions(model).items():
        if name not in ranges:
            continue
        lows, highs, means = ranges[name].astype(np.float32)
        zero, steps = _grid(lows, highs)
        source = node.input_value(0)
        if (key := (source.get_node().get_name(), source.get_index())) not in rounded:
            ends = np.array([-zero, 255 - zero], np.float32)
            low, high = ends.reshape(2, 1, 1, 1, 1) * steps[:, None, None]
            rounded[key] = ops.fake_quantize(source, low, high, ends[0], ends[1], 256)
        node.input(0).replace_source_output(rounded[key].output(0))

        weights = node.input_value(1).get_node().data * steps[:, None, None]
        scales = np.abs(weights).max((1, 2, 3), keepdims=True) / _WEIGHT_STEPS + 1e-12
        whole = np.round(weights / scales)
        restored = ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), "f32"), scales)
        node.input(1).replace_source_output(restored.output(0))

        lost = ((weights - whole * scales).sum((2, 3)) * (means / steps)).sum(1)
        users = (target.get_node() for target in node.output(0).get_target_inputs())
        bias = next(user for user in users if user.get_type_name() == "Add").input(1)
        bias.replace_source_output(
            ops.add(bias.get_source_output(), lost.reshape(1, -1, 1, 1)).output(0)
        )
    return model


def _grid(lows: np.ndarray, highs: np.ndarray) -> tuple[int, np.ndarray]:
    """The level for zero, which padding needs to be the same in all channels, and their steps."""
    # Halfway to the wide channels' range: a channel that was quiet may not be on other footage.
    highs = _HEADROOM * highs.clip(1e-3)
    highs = np.maximum(highs, np.sqrt(highs * np.quantile(highs, 0.9)))
    zeros = np.arange(1, 200)[:, None]
    steps = np.maximum(highs / (255 - zeros), -lows / zeros)
    best = int(np.log(steps).mean(1).argmin())
    return int(zeros[best, 0]), steps[best].astype(np.float32)
