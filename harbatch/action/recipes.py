"""The two ways to train: what a step sees, and how far it moves."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor

from harbatch.action.augmentation import Clips, vary
from harbatch.action.classifier import Classifier
from harbatch.action.model import ActionTransformer
from harbatch.action.muon import Muon
from harbatch.skeleton import SKELETONS

MAX_BLEND = 0.8


class Recipe(Protocol):
    batch: int
    steps: int
    check_every: int  # steps between validations
    keeps_best: bool  # or else the average of the weights over the second half

    def optimisers(self, network: ActionTransformer) -> list[torch.optim.Optimizer]: ...

    def rate(self, step: int) -> float: ...

    def decay(self, step: int) -> float:
        """As torch means it: each step shrinks the weights by this times the rate."""

    def choose(self, clips: Clips, step: int, seed: int) -> Tensor:
        """The clips of a step, for all workers together. Steps count from 1."""

    def examples(self, model: Classifier, clips: Clips, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Features, and the probability that each class should get."""


@dataclass
class Auto(Recipe):
    """Short and heavily augmented. docs/training.md says how it was chosen."""

    class_counts: Tensor
    epochs: int | None = None
    peak_rate: float = 2e-3

    def __post_init__(self) -> None:
        clips = int(self.class_counts.sum())
        self.batch = min(512, max(32, 2 ** round(math.log2(clips) / 2)))
        epoch = math.ceil(clips / self.batch)
        self.steps = (
            self.epochs * epoch
            if self.epochs
            else round(max(600, 120 * math.sqrt(clips), 5 * epoch))
        )
        self.check_every, self.keeps_best = math.ceil(self.steps / 20), False

    def optimisers(self, network: ActionTransformer) -> list[torch.optim.Optimizer]:
        inner = [
            p for p in (*network.embed.parameters(), *network.layers.parameters()) if p.ndim == 2
        ]
        rest = [p for p in network.parameters() if not any(p is matrix for matrix in inner)]
        return [Muon(inner), _adam(rest)]

    def rate(self, step: int) -> float:
        share = step / self.steps
        return self.peak_rate * min(
            share / 0.1, (1 + math.cos(math.pi * (share - 1 / self.steps))) / 2
        )

    def decay(self, step: int) -> float:
        return 0.05

    def choose(self, clips: Clips, step: int, seed: int) -> Tensor:
        # Rare classes are drawn more often, though not so often that they are learnt by heart.
        if clips.chances is None:
            clips.chances = self.class_counts.double().rsqrt()[clips.labels.cpu()].cumsum(0)
        draws = torch.rand(self.batch, generator=_generator(seed, step), dtype=torch.float64)
        return torch.searchsorted(clips.chances, draws * clips.chances[-1])

    def examples(self, model: Classifier, clips: Clips, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Each clip is blended with another, mostly a little (mixup)."""
        features = model.features(vary(clips.recut(chosen), SKELETONS[model.spec.skeleton]))
        targets = _one_hot(model, clips.labels[chosen])
        shares = MAX_BLEND * torch.rand(len(chosen), 1, device=chosen.device) ** 2
        return features.lerp(features.roll(1, 0), shares[..., None]), targets.lerp(
            targets.roll(1, 0), shares
        )


@dataclass
class Paper(Recipe):
    """Mazzia et al.'s, as their TensorFlow code has it."""

    clips: int
    width: int
    epochs: int | None = None

    def __post_init__(self) -> None:
        self.batch, self.keeps_best = 512, True
        self.check_every = math.ceil(self.clips / self.batch)
        self.steps = (self.epochs or 350) * self.check_every

    def optimisers(self, network: ActionTransformer) -> list[torch.optim.Optimizer]:
        return [_adam(list(network.parameters()))]

    def rate(self, step: int) -> float:
        if step > 0.8 * self.steps:
            return 1e-4
        return self.width**-0.5 * min(step**-0.5, step * (0.3 * self.steps) ** -1.5)

    def decay(self, step: int) -> float:
        return 1e-4 / self.rate(step)  # TensorFlow Addons does not scale it by the rate

    def choose(self, clips: Clips, step: int, seed: int) -> Tensor:
        epoch, part = divmod(step - 1, self.check_every)
        return _shuffled(self.clips, seed, epoch)[part * self.batch : (part + 1) * self.batch]

    def examples(self, model: Classifier, clips: Clips, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """The flip negates x, and does not swap left and right."""
        features = model.features(clips.stored(chosen)).unflatten(2, (-1, 2))
        signs = torch.where(torch.rand(len(chosen), device=chosen.device) < 0.5, -1.0, 1.0)
        features[..., 0] *= signs[:, None, None]
        noisy = (features + 0.03 * torch.randn_like(features)).flatten(2)
        return noisy, _one_hot(model, clips.labels[chosen])


def _adam(parameters: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, eps=1e-7, fused=True)


def _one_hot(model: Classifier, labels: Tensor) -> Tensor:
    return torch.nn.functional.one_hot(labels, len(model.spec.classes)).float()


def _generator(*keys: int) -> torch.Generator:
    return torch.Generator().manual_seed(hash(keys) % 2**32)


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> Tensor:
    return torch.randperm(count, generator=_generator(seed, epoch))
