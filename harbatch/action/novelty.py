"""How unlike its supposed class a clip is.

A network maps any motion onto one of its classes, often confidently, so this looks at the features
instead: their mean and spread over a clip, against examples of the class from training.
"""

import torch
from torch import Tensor, nn

EXAMPLES = 128  # for each class
_LEAST_SPREAD = 0.05  # so that a feature which never varied in training does not decide alone


def describe(features: Tensor, keypoints: Tensor) -> Tensor:
    """(batch, frames, features) to (batch, 2 * features), over the frames that are not padding."""
    real = (keypoints[..., 2].amax(2, keepdim=True) > 0).to(features.dtype)
    weights = (real / real.sum(1, keepdim=True).clamp(min=1)).transpose(1, 2)
    mean = weights @ features
    return torch.cat([mean, (weights @ (features - mean).square()).sqrt()], 2)[:, 0]


class Novelty(nn.Module):
    examples: Tensor
    scale: Tensor

    def __init__(self, classes: int, features: int) -> None:
        super().__init__()
        # A scale of zero, as in a model that was imported, finds nothing novel.
        self.register_buffer("examples", torch.zeros(classes, EXAMPLES, 2 * features))
        self.register_buffer("scale", torch.zeros(2 * features))

    def remember(self, examples: Tensor) -> None:
        """(classes, EXAMPLES, 2 * features) from `describe`."""
        self.scale.copy_(1 / (examples.var(1).mean(0).sqrt() + _LEAST_SPREAD))
        self.examples.copy_(examples)

    def between_classes(self) -> float:
        """The usual distance from a class to the one nearest to it."""
        centres = self.examples.mean(1) * self.scale
        return float(torch.cdist(centres, centres).sort(1).values[:, 1].median())

    def forward(self, descriptions: Tensor, labels: Tensor) -> Tensor:
        """The distance to the nearest example of each clip's class, allowing for its variety."""
        distances = torch.zeros(len(labels), device=labels.device)
        for label in labels.unique().tolist():
            rows = labels == label
            apart = torch.cdist(descriptions[rows] * self.scale, self.examples[label] * self.scale)
            distances[rows] = apart.amin(1)
        variety = (self.examples * self.scale).var(1).sum(1).sqrt() + 1e-6
        return distances / (variety / variety.mean()).clamp(0.5, 2)[labels]
