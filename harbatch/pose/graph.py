"""Edits to ONNX graphs, made once so that every runtime executes the same network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

IMAGES = "images"


def weight(model: onnx.ModelProto, name: str) -> np.ndarray:
    return numpy_helper.to_array(next(t for t in model.graph.initializer if t.name == name))


def add_weight(model: onnx.ModelProto, name: str, values: np.ndarray) -> str:
    model.graph.initializer.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
    return name


def convolutions(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if node.op_type == "Conv"]


def feed_images(
    model: onnx.ModelProto, tensor: str, mean: Sequence[float] = (), deviation: Sequence[float] = ()
) -> None:
    """Compute `tensor` (float, channels first) from `IMAGES` (uint8, channels last)."""
    steps: list[tuple[str, list[str], dict[str, Any]]] = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Transpose", [], {"perm": [0, 3, 1, 2]}),
    ]
    for operation, values in (("Sub", mean), ("Div", deviation)):
        if values:
            constant = np.array(values, np.float32).reshape(1, 3, 1, 1)
            steps.append((operation, [add_weight(model, f"{IMAGES}.{operation}", constant)], {}))
    names = [IMAGES, *(f"{IMAGES}.{n}" for n in range(1, len(steps))), tensor]
    for n, (operation, constants, attributes) in enumerate(steps):
        node = helper.make_node(operation, [names[n], *constants], [names[n + 1]], **attributes)
        model.graph.node.insert(n, node)


def between(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """The part that computes `outputs` from `IMAGES`, at any batch and size."""
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(node.input)
    fed = helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["n", "h", "w", 3])
    graph = helper.make_graph(
        nodes[::-1],
        model.graph.name,
        [fed],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
