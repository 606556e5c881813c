"""Hands trainings to workers: one each, or one that several share through Ray Train."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from harbatch import progress
from harbatch.cluster.events import Needs
from harbatch.cluster.pool import open_pool
from harbatch.settings import Compute
from harbatch.storage import files
from harbatch.storage.folder import WORK, Folder

CHECKPOINTS = f"{WORK}/checkpoints"
MakeLearner = Callable[[str, int], Any]  # imports torch, which the driver does without


class Training(Protocol):
    @property
    def out(self) -> str: ...

    @property
    def checkpoint(self) -> str:
        """Its name under `out`."""


@dataclass(frozen=True)
class Stepped:
    share: float  # of the training, since its last report


@dataclass(frozen=True)
class Concluded:
    checkpoint: str
    result: Any


def launch(
    make: MakeLearner, trainings: Sequence[Training], compute: Compute, needs: Needs
) -> tuple[list[Any], dict[str, Any]]:
    """Their results, and what they ran on. A single one is shared only if --workers asks."""
    team = (compute.workers or 1) if len(trainings) == 1 else None
    with (
        open_pool(compute, needs, can_use_gpu=True, is_small=team == 1, team=team) as pool,
        progress.bar("train") as show,
    ):
        if team and team > 1:
            with _watching(Folder(trainings[0].out) / f"{trainings[0].checkpoint}.done", show):
                pool.run_together(partial(_share, make, trainings[0]))
        results: dict[str, Any] = {}
        done, count = 0.0, len(trainings)
        # After DDP there is no step left, so one worker resumes from the end and concludes.
        for event in pool.finish(make, list(trainings)):
            if isinstance(event, Stepped):
                done += event.share
                words = f"{len(results)} of {count} models" if count > 1 else "training"
                show(min(1, done / count), words)
            else:
                results[event.checkpoint] = event.result
        used = {"device": pool.device, "precision": "fp32", "workers": pool.size}
    return [results[training.checkpoint] for training in trainings], used


def drop_checkpoints(folder: Folder) -> None:
    folder.delete(*(f"{CHECKPOINTS}/{name}" for name in folder.list(CHECKPOINTS)))


def _share(make: MakeLearner, training: Training, device: str, threads: int) -> None:
    make(device, threads).share(training)


@contextmanager
def _watching(uri: str, show: Callable[[float, str], None]) -> Iterator[None]:
    """Ray Train's workers have no line to the driver, so the first one leaves its progress here."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(2):
            with suppress(OSError):
                show(float(files.read_bytes(uri)), "training")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
