"""A detector that is described by Darknet's list of layers, and can load Darknet's weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harbatch.pose.topdown.resnet import WIDTHS, ResNet18, convolution, from_images

Layer = dict[str, Any]  # a section of a .cfg file, with its name under "type"
PERSON_VALUES = 6  # for each anchor: x, y, width, height, object, person
_PERSON = {1: 0, 20: 14, 80: 0}  # by the number of classes
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky": partial(nn.LeakyReLU, 0.1),
    "linear": nn.Identity,
    "logistic": nn.Sigmoid,
    "mish": nn.Mish,
    "relu": nn.ReLU,
    "swish": nn.SiLU,
}


class Head(NamedTuple):
    anchors: np.ndarray  # (anchors, 2) in the input's pixels
    reach: float  # of a box's centre, in cells


def parse(text: str) -> list[Layer]:
    layers: list[Layer] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].partition(";")[0].strip().lower()
        if line.startswith("["):
            layers.append({"type": line.strip("[] ")})
        elif line:
            key, equals, value = line.partition("=")
            if not equals or not layers:
                raise ValueError(f"line {number} is {line[:60]!r}; expected [section] or key=value")
            layers[-1][key.strip()] = value.strip()
    return [layer for layer in layers if layer["type"] not in ("net", "network")]


def _numbers(layer: Layer, key: str, default: object = None) -> list[int]:
    if (value := layer.get(key, default)) is None:
        raise ValueError(f"it has no {key}")
    return [round(float(part)) for part in str(value).split(",") if part.strip()]


def _number(layer: Layer, key: str, default: int | None = None) -> int:
    return _numbers(layer, key, default)[0]


class Darknet(nn.Module):
    """uint8 images to the maps of its heads. `[resnet]` layers, our own, are ResNet-18's stages."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers, self.steps = list(layers), nn.ModuleList()
        self.heads: list[Head] = []
        self.resnet = ResNet18() if any(layer["type"] == "resnet" for layer in layers) else None
        self._sources: list[list[int]] = []
        self._widths: list[int] = []
        for n, layer in enumerate(layers):
            try:
                self._add(n, layer)
            except (ValueError, IndexError) as error:
                raise ValueError(f"layer {n}, [{layer['type']}], cannot be used: {error}") from None
        if not self.heads:
            raise ValueError("it has no [yolo] layer")

    def _add(self, n: int, layer: Layer) -> None:
        kind, width = layer["type"], self._widths[-1] if n else 3
        step: nn.Module = nn.Identity()
        key = {"route": "layers", "shortcut": "from"}.get(kind)
        sources = [m + n * (m < 0) for m in _numbers(layer, key)] if key else []
        if any(not 0 <= m < n for m in sources):
            raise ValueError(f"{key} must name earlier layers")
        if (activation := layer.get("activation", "linear")) not in _ACTIVATIONS:
            raise ValueError(f"expected the activation {', '.join(_ACTIVATIONS)}")
        if kind == "convolutional":
            before, width, size = width, _number(layer, "filters"), _number(layer, "size")
            stride, groups = _number(layer, "stride", 1), _number(layer, "groups", 1)
            if size > 1 and not _number(layer, "pad", 0):
                raise ValueError("expected pad=1")
            parts = list(convolution(before, width, size, stride, groups))
            if not _number(layer, "batch_normalize", 0):
                parts = [nn.Conv2d(before, width, size, stride, size // 2, groups=groups)]
            step = nn.Sequential(*parts, _ACTIVATIONS[activation]())
        elif kind == "maxpool":
            size = _number(layer, "size")
            edges = ((size - 1) // 2, size // 2) * 2
            step = nn.Sequential(
                nn.ReplicationPad2d(edges), nn.MaxPool2d(size, _number(layer, "stride"))
            )  # type: ignore[arg-type]
        elif kind == "shortcut":
            step = _ACTIVATIONS[activation]()
        elif kind == "route":
            width = sum(self._widths[m] for m in sources) // _number(layer, "groups", 1)
        elif kind == "resnet":
            width = WIDTHS[_number(layer, "stage")]
        elif kind == "yolo" and not _number(layer, "new_coords", 0):
            anchors = np.reshape(_numbers(layer, "anchors"), (-1, 2))[_numbers(layer, "mask")]
            self.heads.append(Head(anchors, float(layer.get("scale_x_y", 1))))
        elif kind not in ("upsample", "dropout"):
            raise ValueError("expected the layers of YOLOv3 or YOLOv4")
        self.steps.append(step)
        self._sources.append(sources)
        self._widths.append(width)

    def forward(self, images: Tensor) -> list[Tensor]:
        x, results, maps = from_images(images), [], []  # type: ignore[var-annotated]
        stages = self.resnet(x) if self.resnet else []
        for layer, step, sources in zip(self.layers, self.steps, self._sources, strict=True):
            if (kind := layer["type"]) == "shortcut":
                x = x + results[sources[0]]
            elif kind == "route":
                x = torch.cat([results[m] for m in sources], 1)
                if (groups := _number(layer, "groups", 1)) > 1:
                    x = x.chunk(groups, 1)[_number(layer, "group_id")]
            elif kind == "upsample":
                x = functional.interpolate(x, scale_factor=_number(layer, "stride", 2))
            elif kind == "resnet":
                x = stages[_number(layer, "stage")]
            elif kind == "yolo":
                maps.append(x)
            results.append(x := step(x))
        return maps

    def load_darknet(self, data: bytes) -> None:
        """A .weights file: a header, then each convolution's bias, batch norm and kernel."""
        major, minor = np.frombuffer(data[:8].ljust(8), np.int32)
        body = data[20 if major * 10 + minor >= 2 else 16 :]
        wanted = []
        for layer, step in zip(self.layers, self.steps, strict=True):
            if layer["type"] == "convolutional":
                kernel, *norms, _ = step.children()
                held = [(n.bias, n.weight, n.running_mean, n.running_var) for n in norms]
                wanted += [*(held[0] if held else [kernel.bias]), kernel.weight]
        sizes = [tensor.numel() for tensor in wanted]  # type: ignore[operator]
        if len(body) != 4 * sum(sizes):
            raise ValueError(f"its weights are {len(body) // 4:,} numbers; expected {sum(sizes):,}")
        values = torch.tensor(np.frombuffer(body, np.float32)).split(sizes)
        for tensor, stored in zip(wanted, values, strict=True):
            tensor.data.copy_(stored.view(tensor.shape))  # type: ignore[operator, arg-type]

    def for_people(self) -> "Darknet":
        """The same with only the person's class."""
        layers, weights = [dict(layer) for layer in self.layers], self.state_dict()
        lasts = [n - 1 for n, layer in enumerate(layers) if layer["type"] == "yolo"]
        for n, head in zip(lasts, self.heads, strict=True):
            layers[n]["filters"] = len(head.anchors) * PERSON_VALUES
            for name in (f"steps.{n}.0.weight", f"steps.{n}.0.bias"):
                by_anchor = weights[name].unflatten(0, (len(head.anchors), -1))
                if (classes := by_anchor.shape[1] - 5) not in _PERSON:
                    raise ValueError(f"it has {classes} classes; expected 1, VOC's 20 or COCO's 80")
                weights[name] = by_anchor[:, [*range(5), 5 + _PERSON[classes]]].flatten(0, 1)
        (smaller := Darknet(layers)).load_state_dict(weights)
        return smaller
