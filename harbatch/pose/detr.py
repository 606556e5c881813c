"""The DETR-R50 person detector, as a plain torch forward pass over its published weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from harbatch.pose import boxes
from harbatch.pose.rtmpose import IMAGENET_DEVIATION, IMAGENET_MEAN
from harbatch.video.frame import Frame

WIDTH, HEADS, LAYERS = 256, 8, 6
RESNET_BLOCKS = (3, 4, 6, 3)
PERSON = 1
MIN_SCORE = 0.7  # DETR's scores run high: most below this are duplicates or clutter


class Detr:
    def __init__(self, path: Path, size_px: int) -> None:
        self._size_px = size_px
        self._weights = {
            name.removeprefix("model.").removeprefix("backbone.conv_encoder.model."): value
            for name, value in load_file(path).items()
        }

    def __call__(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        return [self._detect(frame) for frame in frames]

    @torch.inference_mode()
    def _detect(self, frame: Frame) -> np.ndarray:
        scale = self._size_px / max(frame.width, frame.height)
        size = (max(32, round(frame.width * scale)), max(32, round(frame.height * scale)))
        image = (frame.rgb(frame.bounds, size) - IMAGENET_MEAN) / IMAGENET_DEVIATION
        x = self._transformer(self._resnet(torch.from_numpy(image).float().permute(2, 0, 1)[None]))
        scores = self._linear(x, "class_labels_classifier").softmax(-1)[:, PERSON].numpy()
        for n in range(2):
            x = self._linear(x, f"bbox_predictor.layers.{n}").relu()
        shares = self._linear(x, "bbox_predictor.layers.2").sigmoid().numpy()
        corners = boxes.around(shares[:, :2], shares[:, 2:]).clip(0, 1)
        found = np.column_stack([corners * ([frame.width, frame.height] * 2), scores])
        return found[np.argsort(-scores)[: (scores > MIN_SCORE).sum()]].astype(np.float32)

    def _resnet(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self._conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage, blocks in enumerate(RESNET_BLOCKS, 1):
            for block in range(blocks):
                name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
                y = self._conv(x, f"{name}.conv1", f"{name}.bn1", 1).relu()
                y = self._conv(y, f"{name}.conv2", f"{name}.bn2", stride).relu()
                if block == 0:
                    x = self._conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
                x = (x + self._conv(y, f"{name}.conv3", f"{name}.bn3", 1)).relu()
        return functional.conv2d(x, *self._pair("input_projection"))

    def _transformer(self, features: Tensor) -> Tensor:
        """(1, 256, height, width) to (100 queries, 256)."""
        places = _sine_positions(*features.shape[2:])
        memory = features[0].flatten(1).T
        for n in range(LAYERS):
            name, placed = f"encoder.layers.{n}", memory + places
            memory = self._attend(f"{name}.self_attn", memory, placed, placed, memory)
            memory = self._feed_forward(name, memory)
        queries = self._weights["query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for n in range(LAYERS):
            name = f"decoder.layers.{n}"
            x = self._attend(f"{name}.self_attn", x, x + queries, x + queries, x)
            x = self._attend(f"{name}.encoder_attn", x, x + queries, memory + places, memory)
            x = self._feed_forward(name, x)
        return self._norm(x, "decoder.layernorm")

    def _attend(self, name: str, x: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        q, k, v = (
            self._linear(tokens, f"{name}.{part}_proj").unflatten(1, (HEADS, -1)).transpose(0, 1)
            for part, tokens in zip("qkv", (query, key, value), strict=True)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1)
        return self._norm(x + self._linear(mixed, f"{name}.out_proj"), f"{name}_layer_norm")

    def _feed_forward(self, name: str, x: Tensor) -> Tensor:
        y = self._linear(self._linear(x, f"{name}.fc1").relu(), f"{name}.fc2")
        return self._norm(x + y, f"{name}.final_layer_norm")

    def _conv(self, x: Tensor, name: str, norm: str, stride: int) -> Tensor:
        kernel = self._weights[f"{name}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        mean, variance = (self._weights[f"{norm}.running_{part}"] for part in ("mean", "var"))
        return functional.batch_norm(x, mean, variance, *self._pair(norm))

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, *self._pair(name))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, [WIDTH], *self._pair(name))

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _sine_positions(height: int, width: int) -> Tensor:
    """(height * width, 256): the row's code, then the column's."""
    periods = 10_000 ** (torch.arange(WIDTH // 4) / (WIDTH // 4))

    def code(count: int) -> Tensor:
        angles = torch.arange(1, count + 1)[:, None] / count * 2 * torch.pi / periods
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    return torch.cat([code(height).repeat_interleave(width, 0), code(width).repeat(height, 1)], 1)
