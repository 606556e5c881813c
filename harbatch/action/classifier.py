"""A model as it is stored and used: raw keypoints in, class probabilities out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harbatch.action.features import Features
from harbatch.action.model import SIZES, ActionTransformer
from harbatch.skeleton import SKELETONS

_BATCH = {"cpu": 128, "cuda": 4096}  # on a CPU, what stays in its cache


@dataclass(frozen=True)
class ModelSpec:
    """All of `model.json`."""

    classes: list[str]
    skeleton: str
    fps: float
    length: int
    size: str
    pack: str
    extraction: dict[str, Any]  # the other settings that made its training keypoints
    arch: str = "act"
    features: str = "auto"


class Classifier(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.features = Features(SKELETONS[spec.skeleton])
        self.network = ActionTransformer(
            SIZES[spec.size], spec.length, self.features.size, len(spec.classes)
        )

    def forward(self, keypoints: Tensor) -> Tensor:
        """(batch, frames, joints, 3) to logits."""
        return self.network(self.features(keypoints))

    @torch.inference_mode()
    def probabilities(self, clips: np.ndarray) -> np.ndarray:
        self.eval()
        device = self.network.positions.device
        batches = torch.from_numpy(clips).split(_BATCH[device.type])
        return torch.cat([self(batch.to(device)).softmax(-1) for batch in batches]).cpu().numpy()
