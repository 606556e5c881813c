"""The one training loop."""

import math
from collections.abc import Iterator

import torch
from torch.nn import functional

from harbatch.action.augmentation import Clips, vary
from harbatch.action.classifier import Classifier
from harbatch.errors import HarbatchError
from harbatch.skeleton import SKELETONS

LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
LABEL_SMOOTHING = 0.1
WARM_UP = 0.1
REPORT_STEPS = 50


def batch_size(clips: int) -> int:
    return min(512, max(32, 2 ** round(math.log2(clips) / 2)))


def step_count(clips: int, epochs: int | None) -> int:
    if epochs:
        return epochs * math.ceil(clips / batch_size(clips))
    return round(max(300, 90 * math.sqrt(clips)))


def fit(model: Classifier, clips: Clips, steps: int) -> Iterator[tuple[int, float]]:
    """Trains in place, now and then yielding the step and its loss."""
    skeleton = SKELETONS[model.spec.skeleton]
    optimiser = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    # Rare classes are drawn more often, though not so often that they are learnt by heart.
    chances = torch.bincount(clips.labels).float().rsqrt()[clips.labels].double().cumsum(0)
    model.train()
    for step in range(1, steps + 1):
        rate = min(step / (WARM_UP * steps), (1 + math.cos(math.pi * (step - 1) / steps)) / 2)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
        chosen = torch.searchsorted(
            chances, torch.rand(batch_size(len(chances))).to(chances) * chances[-1]
        )
        logits = model(vary(clips.recut(chosen), skeleton))
        loss = functional.cross_entropy(
            logits, clips.labels[chosen], label_smoothing=LABEL_SMOOTHING
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % REPORT_STEPS == 0 or step == steps:
            if not loss.isfinite():
                raise HarbatchError(f"The loss is {loss.item()} at step {step}; expected a number.")
            yield step, loss.item()
