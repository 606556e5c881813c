"""Runs networks on a CPU through OpenVINO."""

import platform
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import openvino as ov
from openvino import opset13 as ops
from openvino.preprocess import ColorFormat, PrePostProcessor

from harbatch.errors import UsageError


@cache
def core() -> ov.Core:
    return ov.Core()


def has_int8() -> bool:
    """Whether this is the one kind of CPU on which int8 has been measured."""
    return platform.machine().lower() in ("x86_64", "amd64")


def read(source: bytes | Path) -> ov.Model:
    try:
        return core().read_model(source)
    except RuntimeError:
        if isinstance(source, bytes):
            raise
        raise UsageError(
            f"{source} cannot be read; expected an ONNX, TFLite or frozen TensorFlow model."
        ) from None


def fed_images(
    model: ov.Model,
    *,
    mean: float = 0,
    scale: float = 1,
    bgr: bool = False,
    channels_first: bool = False,
) -> ov.Model:
    """Makes another maker's model take uint8 RGB, and give real numbers, both channels last."""
    for result in model.get_results():
        _dequantise(result)
    steps = PrePostProcessor(model)
    fed = steps.input()
    fed.tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    fed.model().set_layout(ov.Layout("NCHW" if channels_first else "NHWC"))
    if bgr:
        fed.tensor().set_color_format(ColorFormat.RGB)
        fed.preprocess().convert_color(ColorFormat.BGR)
    if model.input().element_type.is_real():
        fed.preprocess().convert_element_type().mean(mean).scale(scale)
    if channels_first:
        steps.output().model().set_layout(ov.Layout("NCHW"))
        steps.output().tensor().set_layout(ov.Layout("NHWC"))
    return steps.build()


def _dequantise(result: ov.Node) -> None:
    """TFLite's uint8 outputs, back to the range that they were quantised from."""
    if result.get_element_type() != ov.Type.u8:
        return
    node = result
    while node.get_type_name() != "FakeQuantize":
        node = node.input_value(0).get_node()
    low, high = (node.input_value(n).get_node().data.ravel()[0] for n in (1, 2))
    scaled = ops.multiply(ops.convert(result.input_value(0), "f32"), np.float32((high - low) / 255))
    result.input(0).replace_source_output(ops.add(scaled, np.float32(low)).output(0))
    result.validate_and_infer_types()


class OpenVinoNetwork:
    """Images go one at a time: a CPU gains little from batches, and results then cannot depend on
    what else was in the batch."""

    def __init__(self, model: ov.Model, threads: int) -> None:
        self._model, self._threads = model, threads
        # An archive has few aspect ratios, and each compiled shape holds a copy of the weights.
        self._request = lru_cache(maxsize=4)(self._compile)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        request = self._request(images.shape[1:])
        results = [request.infer([x[None]], share_inputs=True).to_tuple() for x in images]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    def _compile(self, image_shape: Sequence[int]) -> ov.InferRequest:
        self._model.reshape(ov.PartialShape([1, *image_shape]))
        config = {
            # The default is bf16 wherever the CPU has it, which costs RTMPose 4.6 AP.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": self._threads,
            # Pinned threads of separate workers land on the same core.
            "ENABLE_CPU_PINNING": False,
        }
        return core().compile_model(self._model, "CPU", config).create_infer_request()
