"""Turns --device, --address and --workers into something that runs tasks."""

import ctypes.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from harbatch.cluster.events import Lost, MakeWorker, Needs, NextTask, describe
from harbatch.errors import HarbatchError, UsageError
from harbatch.settings import Compute

STALL_TIMEOUT_S = 3600.0  # for stages that have no setting for it
MAX_ACTORS_FOR_A_GPU = 8
_NO_NEEDS = Needs()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fed_by(cores_for_a_gpu: int) -> int:
    """Actors for each GPU, by default. Of an actor's two cores, one decodes and one tracks."""
    return max(1, min(MAX_ACTORS_FOR_A_GPU, cores_for_a_gpu // 2))


def local_gpus() -> int:
    # Importing torch takes seconds, so first see whether there is a driver at all.
    if not ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda"):
        return 0
    import torch

    return torch.cuda.device_count()


def check_device(settings: Compute) -> None:
    if settings.device == "cuda" and not is_remote(settings) and not local_gpus():
        raise UsageError(
            "--device is cuda, but torch finds no GPU here. Check the NVIDIA driver and that "
            "torch is a CUDA build, or use --device cpu."
        )


def is_remote(settings: Compute) -> bool:
    in_users_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return settings.workers != 0 and bool(settings.address or in_users_ray)


@dataclass
class Pool:
    """One worker in this process. `RayPool` has the same methods."""

    device: str
    threads: int

    @property
    def size(self) -> int:
        """How many workers it wants now."""
        return 1

    def export(self, **figures: float) -> None:
        """To Ray's metrics, where there is a Ray."""

    def run_together(self, work: Callable[[str, int], None]) -> None:
        """On every worker of a team at once, with its device and threads."""
        work(self.device, self.threads)

    @contextmanager
    def events(
        self, make: MakeWorker, next_task: NextTask, stall_timeout_s: float = STALL_TIMEOUT_S
    ) -> Iterator[Iterator[tuple[Any, Any]]]:
        """Each task with each of its events, until no task is left or running."""
        with closing(self._run(make, next_task, stall_timeout_s)) as stream:
            yield stream

    def _run(self, make: MakeWorker, next_task: NextTask, stall_timeout_s: float) -> Any:
        worker = make(self.device, self.threads)
        while (task := next_task()) is not None:
            try:
                for event in worker(task):
                    yield task, event
            except Exception as error:
                yield task, Lost(describe(error))

    @property
    def _attempts(self) -> int:
        return 1

    def finish(
        self, make: MakeWorker, tasks: list[Any], stall_timeout_s: float = STALL_TIMEOUT_S
    ) -> Iterator[Any]:
        """The events of tasks that must all succeed, and that can safely run again.

        An event of None only shows that its worker has not hung.
        """
        queue, failures = tasks[::-1], dict.fromkeys(map(id, tasks), 0)
        with self.events(make, lambda: queue.pop() if queue else None, stall_timeout_s) as events:
            for task, event in events:
                if isinstance(event, Lost):
                    failures[id(task)] += not event.is_blameless
                    if failures[id(task)] == self._attempts:
                        raise HarbatchError(f"The run stopped: {event.reason}")
                    queue.append(task)
                elif event is not None:
                    yield event


@contextmanager
def open_pool(
    settings: Compute,
    needs: Needs = _NO_NEEDS,
    *,
    can_use_gpu: bool,
    is_small: bool = False,
    team: int | None = None,
) -> Iterator[Pool]:
    """`is_small` work is not worth starting Ray for. A `team` works on one task, a GPU each."""
    check_device(settings)
    remote, wants_gpu = is_remote(settings), can_use_gpu and settings.device != "cpu"
    wants_gpu = wants_gpu and (remote or bool(local_gpus()))
    if settings.workers == 0 or (is_small and settings.workers is None and not settings.address):
        yield Pool("cuda" if wants_gpu and local_gpus() else "cpu", cores())
        return
    from harbatch.cluster import provisions, ray_pool, session

    with session.connected(settings.address, max(cores(), settings.workers or 0)):
        share = ray_pool.share_for(settings, wants_gpu, team)  # which may bring the first node
        with provisions.provided(needs if remote else _NO_NEEDS) as provided:
            yield ray_pool.RayPool(
                share.device, share.cpus, share, team or settings.workers, provided
            )
