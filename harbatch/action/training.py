"""The one training loop, for one worker or for several.

Each step's randomness comes from the seed and the step's number alone, so a run that resumes from a
checkpoint ends with exactly the weights of one that was never stopped.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from harbatch.action.augmentation import Clips
from harbatch.action.classifier import Classifier
from harbatch.action.recipes import Recipe
from harbatch.errors import HarbatchError

LABEL_SMOOTHING = 0.1
_AVERAGE_EVERY = 10
_CPU_CLIPS_AT_ONCE = 64  # for each thread: a larger batch is quicker in parts that stay in cache


class Trainer:
    def __init__(
        self,
        model: Classifier,
        recipe: Recipe,
        clips_at: Callable[[int], Clips],
        validation: tuple[np.ndarray, np.ndarray],
        seed: int,
    ) -> None:
        """`clips_at` gives the clips that are in memory at a step. `validation` may be empty."""
        self.model, self.recipe, self._clips_at = model, recipe, clips_at
        self._validation, self._seed = validation, seed
        self._optimiser = torch.optim.AdamW(model.parameters(), eps=1e-7, fused=True)
        self._kept: dict[str, Tensor] = {}
        self.history: list[dict[str, float]] = []
        is_shared = distributed.is_available() and distributed.is_initialized()
        self._rank, self._workers = (
            (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)
        )
        self._network: nn.Module = (
            DistributedDataParallel(model.network) if is_shared else model.network
        )

    @property
    def step(self) -> int:
        """That of the latest validation, which is where a checkpoint can be taken."""
        return int(self.history[-1]["step"]) if self.history else 0

    def train(self) -> Iterator[int]:
        """Yields each step's number. Afterwards the model has the weights to keep."""
        totals: Any = 0
        for step in range(self.step + 1, self.recipe.steps + 1):
            totals = totals + self.train_step(step)
            self._average(step)
            if step % self.recipe.check_every == 0 or step == self.recipe.steps:
                self._validate(step, totals)
                totals = 0
            yield step
        if self._kept:
            self.model.load_state_dict(self._kept, strict=False)

    def train_step(self, step: int) -> Tensor:
        """Returns this worker's summed loss, its right answers and its clips."""
        clips, rate = self._clips_at(step), self.recipe.rate(step)
        self._optimiser.param_groups[0].update(lr=rate, weight_decay=self.recipe.decay(step))
        device = clips.labels.device
        chosen = self.recipe.choose(clips, step, self._seed)
        # Every worker must take part in every step, so a small last batch repeats some clips.
        chosen = chosen.repeat(self._workers)[: len(chosen) + -len(chosen) % self._workers]
        mine = chosen[self._rank :: self._workers].to(device)
        generator = (
            torch.cuda.default_generators[device.index]
            if device.type == "cuda"
            else torch.default_generator
        )
        generator.manual_seed(hash((self._seed, step, self._rank)) % 2**32)

        self.model.train()
        self._optimiser.zero_grad()
        at_once = (
            _CPU_CLIPS_AT_ONCE * torch.get_num_threads() if device.type == "cpu" else len(mine)
        )
        parts, totals = mine.split(at_once), torch.zeros(3, device=device)
        for part in parts:
            waits = isinstance(self._network, DistributedDataParallel) and part is not parts[-1]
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
        self._optimiser.step()
        return totals

    def _average(self, step: int) -> None:
        count, since = divmod(step - self.recipe.steps // 2, _AVERAGE_EVERY)
        if not self.recipe.keeps_best and count > 0 and not since:
            for name, value in self.model.network.state_dict(prefix="network.").items():
                self._kept[name] = self._kept.get(name, value).lerp(value, 1 / count)

    def _validate(self, step: int, totals: Tensor) -> None:
        if self._workers > 1:
            distributed.all_reduce(totals)
        loss, accuracy = (totals[:2] / totals[2]).tolist()
        if not np.isfinite(loss):
            raise HarbatchError(
                f"The loss is {loss} at step {step}; expected a finite number. Look for NaN or "
                "absurdly large values in the dataset's keypoints."
            )
        point = {"step": step, "train_loss": loss, "train_accuracy": accuracy}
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
                self._kept = copy.deepcopy(self.model.state_dict())
        self.history.append(point)

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs, as plain tensors. Take it when `step` is the latest step."""
        groups = {"model": self.model.state_dict(), "kept": self._kept}
        groups |= {str(n): moments for n, moments in self._optimiser.state_dict()["state"].items()}
        groups["history"] = {
            name: torch.tensor([point[name] for point in self.history], dtype=torch.float64)
            for name in self.history[0]
        }
        return {
            f"{group}/{name}": value
            for group, named in groups.items()
            for name, value in named.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {"kept": {}}
        for key, value in state.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value
        self.model.load_state_dict(groups.pop("model"))
        device = self.model.network.positions.device
        self._kept = {name: value.to(device) for name, value in groups.pop("kept").items()}
        columns = dict(sorted(groups.pop("history").items()))
        self.history = [
            dict(zip(columns, row, strict=True))
            for row in torch.stack([*columns.values()], 1).tolist()
        ]
        moments = {int(n): named for n, named in groups.items()}
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})
