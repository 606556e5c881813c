"""The one training loop, for one worker or for several, and for any network.

Each step's randomness comes from the seed and the step's number alone, so a run that resumes from a
checkpoint ends with exactly the weights of one that was never stopped.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from harbatch.errors import HarbatchError


class Loop(ABC):
    def __init__(
        self,
        network: nn.Module,
        optimisers: Sequence[torch.optim.Optimizer],
        steps: int,
        check_every: int,
        seed: int,
    ) -> None:
        self.steps, self._check_every, self._seed = steps, check_every, seed
        self._bare, self._optimisers = network, optimisers
        self._device = next(network.parameters()).device
        self._kept: dict[str, Tensor] = {}  # weights to end with, if not the last step's
        self.history: list[dict[str, float]] = []
        is_shared = distributed.is_available() and distributed.is_initialized()
        self._rank, self._workers = (
            (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)
        )
        self._network = DistributedDataParallel(network) if is_shared else network

    @abstractmethod
    def _learn(self, step: int) -> Tensor:
        """Sets the rates and the gradients. Returns this worker's sums: first the loss, and last
        the number of examples."""

    def _measure(self, means: list[float]) -> dict[str, float]:
        """More for the history, given the means of the sums between those two."""
        return {}

    def _after(self, step: int) -> None:
        return None

    @property
    def step(self) -> int:
        """That of the latest point in the history, which is where a checkpoint can be taken."""
        return int(self.history[-1]["step"]) if self.history else 0

    def train(self) -> Iterator[int]:
        """Yields each step's number, from 1. Afterwards the network has the weights to keep."""
        totals: Any = 0
        for step in range(self.step + 1, self.steps + 1):
            totals = totals + self.train_step(step)
            self._after(step)
            if step % self._check_every == 0 or step == self.steps:
                self._record(step, totals)
                totals = 0
            yield step
        if self._kept:
            self._bare.load_state_dict(self._kept)

    def train_step(self, step: int) -> Tensor:
        is_gpu = self._device.type == "cuda"
        generator = (
            torch.cuda.default_generators[self._device.index] if is_gpu else torch.default_generator
        )
        generator.manual_seed(hash((self._seed, step, self._rank)) % 2**32)
        self._bare.train()
        self._bare.zero_grad()
        totals = self._learn(step)
        for optimiser in self._optimisers:
            optimiser.step()
        return totals

    def _record(self, step: int, totals: Tensor) -> None:
        if self._workers > 1:
            distributed.all_reduce(totals)
        loss, *means = (totals[:-1] / totals[-1]).tolist()
        if not math.isfinite(loss):
            raise HarbatchError(
                f"The loss is {loss} at step {step}; expected a finite number. Look for NaN or "
                "absurdly large values in the dataset's keypoints."
            )
        self.history.append({"step": step, "train_loss": loss, **self._measure(means)})

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs, as plain tensors. Take it when `step` is the latest step."""
        groups = {"network": self._bare.state_dict(), "kept": self._kept}
        for which, optimiser in enumerate(self._optimisers):
            groups |= {f"{which}-{n}": of for n, of in optimiser.state_dict()["state"].items()}
        groups["history"] = {
            name: torch.tensor([point[name] for point in self.history], dtype=torch.float64)
            for name in self.history[0]
        }
        return {
            f"{group}/{name}": value.contiguous()
            for group, named in groups.items()
            for name, value in named.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {"kept": {}}
        for key, value in state.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = value
        self._bare.load_state_dict(groups.pop("network"))
        self._kept = {name: value.to(self._device) for name, value in groups.pop("kept").items()}
        columns = dict(sorted(groups.pop("history").items()))
        self.history = [
            dict(zip(columns, row, strict=True))
            for row in torch.stack([*columns.values()], 1).tolist()
        ]
        for which, optimiser in enumerate(self._optimisers):
            own = {k.partition("-")[2]: v for k, v in groups.items() if k.startswith(f"{which}-")}
            moments = {int(n): named for n, named in own.items()}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
