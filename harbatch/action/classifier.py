"""A model as it is stored and used: raw keypoints in, class probabilities out."""

import numpy as np
import torch
from torch import Tensor, nn

from harbatch.action.features import Features
from harbatch.action.model import ActionTransformer
from harbatch.action.novelty import Novelty, describe
from harbatch.action.paper_features import PaperFeatures
from harbatch.action.spec import SIZES, ModelSpec
from harbatch.skeleton import SKELETONS

_BATCH = {"cpu": 64, "cuda": 4096}  # on a CPU, what stays in its cache


class Classifier(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec, skeleton = spec, SKELETONS[spec.skeleton]
        self.features = (
            Features(skeleton)
            if spec.features == "auto"
            else PaperFeatures(skeleton, spec.features == "paper-13")
        )
        self.network = ActionTransformer(
            SIZES[spec.size],
            spec.length,
            self.features.size,
            len(spec.classes),
            spec.arch == "convact",
            spec.frames_per_token,
        )
        self.novelty = Novelty(len(spec.classes), self.features.size)

    def forward(self, keypoints: Tensor) -> Tensor:
        """(batch, frames, joints, 3) to calibrated probabilities."""
        return (self.network(self.features(keypoints)) / self.spec.temperature).softmax(-1)

    @torch.no_grad()
    def logits(self, clips: np.ndarray) -> Tensor:
        self.eval()
        device = self.network.positions.device
        batches = torch.from_numpy(clips).split(_BATCH[device.type])
        return torch.cat([self.network(self.features(batch.to(device))) for batch in batches]).cpu()

    @torch.inference_mode()
    def judge(self, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities, and how novel each clip is for its likeliest class; 1 is the limit."""
        self.eval()
        device, logits, descriptions = self.network.positions.device, [], []
        for batch in torch.from_numpy(clips).split(_BATCH[device.type]):
            features = self.features(batch := batch.to(device))
            logits.append(self.network(features))
            descriptions.append(describe(features, batch))
        probabilities = (torch.cat(logits) / self.spec.temperature).softmax(-1)
        distances = self.novelty(torch.cat(descriptions), probabilities.argmax(1))
        return probabilities.cpu().numpy(), (distances / self.spec.max_novelty).cpu().numpy()

    def start_from(self, base: "Classifier") -> None:
        """Take another model's weights. Of its last layer, only the classes that both have."""
        weights = base.network.state_dict()
        shared = [name for name in self.spec.classes if name in base.spec.classes]
        ours, theirs = (
            [model.spec.classes.index(name) for name in shared] for model in (self, base)
        )
        for name, fresh in self.network.classify.state_dict(prefix="classify.").items():
            fresh[ours] = weights[name][theirs]
            weights[name] = fresh
        self.network.load_state_dict(weights)
