"""Runs one training on one device, with checkpoints: alone, or as one of several."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch

from harbatch.learning import Loop
from harbatch.stages.launching import Concluded, Stepped, Training
from harbatch.storage import files
from harbatch.storage.folder import Folder

CHECKPOINT_INTERVAL_S = 10.0
REPORT_INTERVAL_S = 0.5


@dataclass(frozen=True)
class Learner(ABC):
    device: str
    threads: int

    @abstractmethod
    def prepare(self, training: Any) -> tuple[Any, Any]:
        """Its loop, and whatever `conclude` needs."""

    @abstractmethod
    def conclude(self, training: Any, loop: Any, loaded: Any) -> Any:
        """The result for the driver."""

    def __call__(self, training: Training) -> Iterator[Stepped | Concluded]:
        loop, loaded = self.prepare(training)
        yield from _train(training, loop, saves=True)
        yield Concluded(training.checkpoint, self.conclude(training, loop, loaded))

    def share(self, training: Training) -> None:
        """As one of several workers. The first one's last checkpoint is their result."""
        is_first, done = torch.distributed.get_rank() == 0, 0.0
        for stepped in _train(training, self.prepare(training)[0], saves=is_first):
            percent, done = int(100 * done), done + stepped.share
            if is_first and int(100 * done) > percent:
                Folder(training.out).write_json(f"{training.checkpoint}.done", done)


def _train(training: Training, loop: Loop, saves: bool) -> Iterator[Stepped]:
    folder = Folder(training.out)
    with suppress(FileNotFoundError):
        loop.restore(safetensors.torch.load(files.read_bytes(folder / training.checkpoint)))
    steps, reported, is_saved = loop.steps, 0, False
    interval_s = CHECKPOINT_INTERVAL_S
    saved_at = reported_at = time.monotonic()
    for step in loop.train():
        now = time.monotonic()
        is_due = step == steps or not is_saved or now - saved_at > interval_s
        if saves and step == loop.step and is_due:
            folder.write_bytes(training.checkpoint, safetensors.torch.save(loop.state()))
            # Saving a large network to S3 must not come to rival its training.
            interval_s = max(1, 2 * (time.monotonic() - now)) * CHECKPOINT_INTERVAL_S
            saved_at, is_saved = now, True  # the first is early, to show that it can be
        if now - reported_at > REPORT_INTERVAL_S or step == steps:
            yield Stepped((step - reported) / steps)
            reported, reported_at = step, now
