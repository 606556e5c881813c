"""The top-down networks in files. Each is safetensors, with its shape in the metadata."""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import safetensors.torch
import torch
from torch import nn

from harbatch.errors import UsageError
from harbatch.pose.packs import Part
from harbatch.pose.topdown import darknet
from harbatch.pose.topdown.darknet import Darknet
from harbatch.pose.topdown.estimator import TopDown

_SHAPE = "harbatch.shape"


def to_bytes(network: Darknet | TopDown) -> bytes:
    shape: Any = (
        network.layers
        if isinstance(network, Darknet)
        else {"size": network.size, "transformer": network.localiser is not None}
    )
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    return safetensors.torch.save(weights, {_SHAPE: json.dumps(shape)})


@contextmanager
def _explained(part: Part) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"{part.files[0]} is not a network that harbatch can run: {str(error)[:300]}."
        ) from None


def _read(part: Part) -> tuple[Any, dict[str, torch.Tensor]]:
    (path,) = part.fetch()
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()[_SHAPE]), safetensors.torch.load_file(path)


def detector(part: Part) -> Darknet:
    with _explained(part):
        if part.kind == "darknet":
            layers, weights = part.fetch()
            network = Darknet(darknet.parse(layers.read_text("utf-8-sig")))
            network.load_darknet(weights.read_bytes())
            return network.for_people().eval()
        shape, values = _read(part)
        (network := Darknet(shape)).load_state_dict(values)
        return network.eval()


def estimator(part: Part) -> TopDown:
    with _explained(part):
        shape, weights = _read(part)
        (network := TopDown(tuple(shape["size"]), shape["transformer"])).load_state_dict(weights)
        return network.eval()


def to_onnx(network: nn.Module, size: tuple[int, int]) -> bytes:
    """For OpenVINO, which runs every network on a CPU."""
    sides = {1: "height", 2: "width"} if isinstance(network, Darknet) else {}
    with warnings.catch_warnings(action="ignore"):  # about the exporter that needs no onnxscript
        torch.onnx.export(
            network,
            (torch.zeros(1, size[1], size[0], 3, dtype=torch.uint8),),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["images"],
            dynamic_axes={"images": sides},
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()
