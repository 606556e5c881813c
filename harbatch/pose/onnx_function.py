"""An ONNX graph as a torch function."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from harbatch.errors import UsageError


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    strides, pads = given.get("strides", 1), given.get("pads", [0, 0])[:2]
    dilations, groups = given.get("dilations", 1), given.get("group", 1)
    return functional.conv2d(x.to(weight.dtype), weight, bias, strides, pads, dilations, groups)


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor) -> Tensor:
    index = [slice(None)] * x.ndim
    for start, end, axis in zip(starts.tolist(), ends.tolist(), axes.tolist(), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


# Opset 11, as far as the packs use it. Attributes arrive as keyword arguments.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "ArgMax": lambda x, axis, keepdims: x.argmax(axis, keepdim=bool(keepdims)),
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
    "ReduceMax": lambda x, axes, keepdims: x.amax(axes, keepdim=bool(keepdims)),
    "ReduceSum": lambda x, axes, keepdims=1: x.sum(axes, keepdim=bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Resize": lambda x, _, scales, mode, **__: functional.interpolate(
        x, scale_factor=scales.tolist()[2:], mode=mode.decode()
    ),
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "SiLU": functional.silu,  # not ONNX's: see `_fused`
    "Slice": _slice,
    "Split": lambda x, axis, split: x.split(split, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
}


class OnnxFunction:
    """With `half`, convolutions are in fp16, but for the heads, whose results are coordinates."""

    def __init__(self, model: onnx.ModelProto, device: str, half: bool = False) -> None:
        graph = model.graph
        if unknown := {node.op_type for node in graph.node} - _OPERATIONS.keys():
            raise UsageError(
                f"The CUDA runtime lacks the ONNX operations {sorted(unknown)}; use --device cpu."
            )
        self._input, self._outputs = graph.input[0].name, [output.name for output in graph.output]
        # Shapes and scales stay on the host, where reading them does not wait for the GPU.
        scales = {name for n in graph.node if n.op_type == "Resize" for name in n.input[1:]}
        self._weights: dict[str, Any] = {"": None}
        for stored in graph.initializer:
            value = torch.tensor(numpy_helper.to_array(stored))
            on_device = value.is_floating_point() and stored.name not in scales
            self._weights[stored.name] = value.to(device) if on_device else value
        for kernel, *bias in (n.input[1:] for n in graph.node if n.op_type == "Conv"):
            weights = self._weights
            weights[kernel] = weights[kernel].contiguous(memory_format=torch.channels_last)
            if half and len(weights[kernel]) % 8 == 0:  # a head has as many channels as answers
                weights |= {name: weights[name].half() for name in (kernel, *bias)}
        nodes = _fused(list(graph.node))
        last_use = {name: n for n, node in enumerate(nodes) for name in node.input}
        self._steps = [
            (
                _OPERATIONS[node.op_type],
                list(node.input),
                {field.name: helper.get_attribute_value(field) for field in node.attribute},
                list(node.output),
                {name for name in node.input if last_use[name] == n} - set(self._outputs),
            )
            for n, node in enumerate(nodes)
        ]

    def __call__(self, images: Tensor) -> list[Tensor]:
        values: dict[str, Any] = {**self._weights, self._input: images}
        for operation, inputs, attributes, outputs, spent in self._steps:
            result = operation(*(values[name] for name in inputs), **attributes)
            values.update(zip(outputs, result if len(outputs) > 1 else [result], strict=True))
            for name in spent:
                del values[name]
        return [values[name] for name in self._outputs]


def _fused(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """x * sigmoid(x) as one kernel."""
    uses = Counter(name for node in nodes for name in node.input)
    gated = {n.output[0]: n.input[0] for n in nodes if n.op_type == "Sigmoid"}
    result, spare = [], set()
    for node in nodes:
        if (
            node.op_type == "Mul"
            and gated.get(node.input[1]) == node.input[0]
            and uses[node.input[1]] == 1
        ):
            spare.add(node.input[1])
            node = helper.make_node("SiLU", node.input[:1], node.output)
        result.append(node)
    return [node for node in result if node.output[0] not in spare]
