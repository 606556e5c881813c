"""Runs an ONNX graph as a torch module, in batches. This is the runtime for CUDA."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from harbatch.errors import UsageError

MAX_BATCH_PIXELS = 128 * 256 * 192


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    strides, pads = given.get("strides", 1), given.get("pads", [0, 0])[:2]
    dilations, groups = given.get("dilations", 1), given.get("group", 1)
    return functional.conv2d(x, weight, bias, strides, pads, dilations, groups)


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor) -> Tensor:
    index = [slice(None)] * x.ndim
    for start, end, axis in zip(starts.tolist(), ends.tolist(), axes.tolist(), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


# Opset 11, as far as the packs use it. Attributes arrive as keyword arguments.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Cast": lambda x, to: x.float(),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Concat": lambda *xs, axis: torch.cat(xs, axis),
    "Conv": _conv,
    "Div": torch.div,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clamp(0, 1),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, pads, strides, ceil_mode=0: functional.max_pool2d(
        x, kernel_shape, strides, pads[:2], ceil_mode=bool(ceil_mode)
    ),
    "Mul": torch.mul,
    "ReduceSum": lambda x, axes, keepdims=1: x.sum(axes, keepdim=bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Resize": lambda x, _, scales, mode, **__: functional.interpolate(
        x, scale_factor=scales.tolist()[2:], mode=mode.decode()
    ),
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Split": lambda x, axis, split: x.split(split, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
}


class TorchNetwork:
    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        graph = model.graph
        if unknown := {node.op_type for node in graph.node} - _OPERATIONS.keys():
            raise UsageError(
                f"The CUDA runtime lacks the ONNX operations {sorted(unknown)}; use --device cpu."
            )
        self._device = device
        self._input, self._outputs = graph.input[0].name, [output.name for output in graph.output]
        # Shapes and scales stay on the host, where reading them does not wait for the GPU.
        scales = {name for n in graph.node if n.op_type == "Resize" for name in n.input[1:]}
        self._weights: dict[str, Tensor | None] = {"": None}
        for stored in graph.initializer:
            value = torch.tensor(numpy_helper.to_array(stored))
            on_device = value.is_floating_point() and stored.name not in scales
            self._weights[stored.name] = value.to(device) if on_device else value
        last_use = {name: n for n, node in enumerate(graph.node) for name in node.input}
        self._steps = [
            (
                _OPERATIONS[node.op_type],
                list(node.input),
                {field.name: helper.get_attribute_value(field) for field in node.attribute},
                list(node.output),
                {name for name in node.input if last_use[name] == n} - set(self._outputs),
            )
            for n, node in enumerate(graph.node)
        ]

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        batch_size = max(1, MAX_BATCH_PIXELS // (images.shape[1] * images.shape[2]))
        # cuDNN's default for fp32 convolutions, TF32, keeps only 10 bits of each value.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            batches = torch.from_numpy(images).split(batch_size)
            results = [self.forward(batch.to(self._device)) for batch in batches]
            return [torch.cat(output).cpu().numpy() for output in zip(*results, strict=True)]

    def forward(self, images: Tensor) -> list[Tensor]:
        values: dict[str, Any] = {**self._weights, self._input: images}
        for operation, inputs, attributes, outputs, spent in self._steps:
            result = operation(*(values[name] for name in inputs), **attributes)
            values.update(zip(outputs, result if len(outputs) > 1 else [result], strict=True))
            for name in spent:
                del values[name]
        return [values[name] for name in self._outputs]
