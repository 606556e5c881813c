"""Runs networks on a CPU through OpenVINO."""

import platform
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import openvino as ov


@cache
def _core() -> ov.Core:
    return ov.Core()


def has_bf16() -> bool:
    """Whether this is the one kind of CPU on which low precision has been measured."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoNetwork:
    """A chain of models, each with its own precision ("f32" or "bf16").

    Images go one at a time: a CPU gains little from batches, and results then cannot depend on
    what else was in the batch.
    """

    def __init__(self, parts: Sequence[tuple[bytes | Path, str]], threads: int) -> None:
        self._parts = [(_core().read_model(model), precision) for model, precision in parts]
        self._threads = threads
        # An archive has few aspect ratios, and each compiled shape holds a copy of the weights.
        self._requests = lru_cache(maxsize=4)(self._compile)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        results = []
        for image in images:
            values = [image[None]]
            for request in self._requests(image.shape):
                values = list(request.infer(values, share_inputs=True).values())
            results.append(values)
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    def _compile(self, image_shape: tuple[int, ...]) -> list[ov.InferRequest]:
        requests, shape = [], ov.PartialShape([1, *image_shape])
        for model, precision in self._parts:
            model.reshape(shape)
            config = {
                # Always given: the default is bf16 or f16 wherever the CPU has it.
                "INFERENCE_PRECISION_HINT": precision,
                "INFERENCE_NUM_THREADS": self._threads,
                # Pinned threads of separate workers land on the same core.
                "ENABLE_CPU_PINNING": False,
            }
            requests.append(_core().compile_model(model, "CPU", config).create_infer_request())
            shape = model.output(0).get_partial_shape()
        return requests
