"""A training step of the Action Transformer, and which weights to end with."""

import copy
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harbatch.action.augmentation import Clips
from harbatch.action.classifier import Classifier
from harbatch.action.recipes import Recipe
from harbatch.learning import Loop

LABEL_SMOOTHING = 0.1
_AVERAGE_EVERY = 10
_CPU_CLIPS_AT_ONCE = 64  # for each thread: a larger batch is quicker in parts that stay in cache


class Trainer(Loop):
    def __init__(
        self,
        model: Classifier,
        recipe: Recipe,
        clips_at: Callable[[int], Clips],
        validation: tuple[np.ndarray, np.ndarray],
        seed: int,
    ) -> None:
        """`clips_at` gives the clips that are in memory at a step. `validation` may be empty."""
        optimisers = recipe.optimisers(model.network)
        super().__init__(model.network, optimisers, recipe.steps, recipe.check_every, seed)
        self.model, self.recipe = model, recipe
        self._clips_at, self._validation = clips_at, validation

    def _learn(self, step: int) -> Tensor:
        clips, device = self._clips_at(step), self._device
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group.update(lr=self.recipe.rate(step), weight_decay=self.recipe.decay(step))
        chosen = self.recipe.choose(clips, step, self._seed)
        # Every worker must take part in every step, so a small last batch repeats some clips.
        chosen = chosen.repeat(self._workers)[: len(chosen) + -len(chosen) % self._workers]
        mine = chosen[self._rank :: self._workers].to(device)
        at_once = (
            _CPU_CLIPS_AT_ONCE * torch.get_num_threads() if device.type == "cpu" else len(mine)
        )
        parts, totals = mine.split(at_once), torch.zeros(3, device=device)
        for part in parts:
            waits = self._workers > 1 and part is not parts[-1]
            with self._network.no_sync() if waits else nullcontext():  # type: ignore[operator]
                features, targets = self.recipe.examples(self.model, clips, part)
                logits = self._network(features)
                loss = functional.cross_entropy(
                    logits, targets, label_smoothing=LABEL_SMOOTHING, reduction="sum"
                )
                (loss / len(mine)).backward()
            totals[0] += loss.detach()
            totals[1] += (logits.argmax(1) == clips.labels[part]).sum()
        totals[2] = len(mine)
        return totals

    def _after(self, step: int) -> None:
        count, since = divmod(step - self.steps // 2, _AVERAGE_EVERY)
        if not self.recipe.keeps_best and count > 0 and not since:
            for name, value in self._bare.state_dict().items():
                self._kept[name] = self._kept.get(name, value).lerp(value, 1 / count)

    def _measure(self, means: list[float]) -> dict[str, float]:
        point = {"train_accuracy": means[0]}
        keypoints, labels = self._validation
        if len(labels):
            logits, truth = self.model.logits(keypoints), torch.from_numpy(labels)
            point["val_loss"] = functional.cross_entropy(
                logits, truth, label_smoothing=LABEL_SMOOTHING
            ).item()
            point["val_accuracy"] = (logits.argmax(1) == truth).double().mean().item()
            if self.recipe.keeps_best and all(
                point["val_accuracy"] > p["val_accuracy"] for p in self.history
            ):
                self._kept = copy.deepcopy(self._bare.state_dict())
        return point
