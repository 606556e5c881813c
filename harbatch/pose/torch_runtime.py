"""Runs a network through torch, in batches. This is the runtime for CUDA; tests use it on CPUs."""

import gc
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from harbatch.pose.interfaces import Images

BATCHES = (1, 2, 4, 8, 16, 32)  # few, since each is a CUDA graph with memory of its own
MAX_BATCH_PIXELS = 32 * 256 * 192
_SHAPES_KEPT = 16
Forward = Callable[[Tensor], Sequence[Tensor]]


class TorchNetwork:
    def __init__(self, forward: Forward, device: str) -> None:
        self._forward, self._device = forward, torch.device(device)
        self._max_pixels = MAX_BATCH_PIXELS
        self._recorded: dict[tuple[int, ...], tuple[Tensor, Callable[[], Sequence[Tensor]]]] = {}
        # One for all its graphs, which go together too: they share the stream's cuBLAS workspace.
        self._stream = torch.cuda.Stream() if self._device.type == "cuda" else None

    def __call__(self, images: Images) -> list[np.ndarray]:
        images = torch.as_tensor(images, device=self._device)
        pixels = images.shape[1] * images.shape[2]
        while True:
            most = max(n for n in BATCHES if n == 1 or n * pixels <= self._max_pixels)
            try:
                results = [self._run(batch) for batch in images.split(most)]
                return [np.concatenate(output) for output in zip(*results, strict=True)]
            except torch.OutOfMemoryError:
                if (tried := min(most, len(images))) == 1:
                    raise
            self._max_pixels = (tried - 1) * pixels
            self._recorded.clear()
            torch.cuda.empty_cache()

    # cuDNN's default for fp32 convolutions, TF32, keeps only 10 bits of each value.
    @torch.no_grad()
    @torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    def _run(self, images: Tensor) -> list[np.ndarray]:
        count = len(images)
        shape = (min(n for n in BATCHES if n >= count), *images.shape[1:])
        if shape not in self._recorded:
            if len(self._recorded) == _SHAPES_KEPT:
                self._recorded.clear()
            self._recorded[shape] = self._record(shape)
        held, replay = self._recorded[shape]
        held[:count] = images
        return [output[:count].float().cpu().numpy() for output in replay()]

    def _record(self, shape: tuple[int, ...]) -> tuple[Tensor, Callable[[], Sequence[Tensor]]]:
        """An input to fill, and what then computes the outputs.

        Launching these networks' hundreds of small kernels one by one takes longer than they run.
        """
        held = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        if (side := self._stream) is None:
            return held, partial(self._forward, held)
        gc.collect()  # an old graph that was collected during the capture would spoil it
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # cuDNN and cuBLAS must have set themselves up
            self._forward(held)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            outputs = self._forward(held)

        def replay() -> Sequence[Tensor]:
            graph.replay()
            return outputs

        return held, replay
