"""Turns --device, --address and --workers into something that runs tasks."""

import ctypes.util
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from harbatch.cluster.events import Lost, MakeWorker, NextTask, describe
from harbatch.errors import HarbatchError, UsageError
from harbatch.settings import Compute

_MAX_CORES_FOR_A_GPU = 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _local_gpus() -> int:
    # Importing torch takes seconds, so first see whether there is a driver at all.
    if not ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda"):
        return 0
    import torch

    return torch.cuda.device_count()


def check_device(settings: Compute) -> None:
    if settings.device == "cuda" and not _is_remote(settings) and not _local_gpus():
        raise UsageError(
            "--device is cuda, but torch finds no GPU here. Check the NVIDIA driver and that "
            "torch is a CUDA build, or use --device cpu."
        )


def _is_remote(settings: Compute) -> bool:
    in_users_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return settings.workers != 0 and bool(settings.address or in_users_ray)


@dataclass(frozen=True)
class Pool:
    size: int
    device: str
    threads: int
    on_ray: bool

    @contextmanager
    def events(
        self, make: MakeWorker, next_task: NextTask, stall_timeout_s: float = float("inf")
    ) -> Iterator[Iterator[tuple[Any, Any]]]:
        """Each task with each of its events, until no task is left or running."""
        stream: Any
        if self.on_ray:
            from harbatch.cluster.actors import ActorPool

            stream = ActorPool(make, self.size, self.device, self.threads, stall_timeout_s).run(
                next_task
            )
        else:
            stream = self._inline(make, next_task)
        with closing(stream):
            yield stream

    def _inline(self, make: MakeWorker, next_task: NextTask) -> Iterator[tuple[Any, Any]]:
        worker = make(self.device, self.threads)
        while (task := next_task()) is not None:
            try:
                for event in worker(task):
                    yield task, event
            except Exception as error:
                yield task, Lost(describe(error))

    def finish(self, make: MakeWorker, tasks: list[Any], attempts: int = 3) -> Iterator[Any]:
        """The events of tasks that must all succeed, and that can safely run again."""
        queue, failures = tasks[::-1], dict.fromkeys(map(id, tasks), 0)
        with self.events(make, lambda: queue.pop() if queue else None) as events:
            for task, event in events:
                if not isinstance(event, Lost):
                    yield event
                    continue
                failures[id(task)] += 1
                if failures[id(task)] == attempts or not self.on_ray:
                    raise HarbatchError(f"The run stopped: {event.reason}")
                queue.append(task)


@contextmanager
def open_pool(settings: Compute, *, can_use_gpu: bool, alone: bool = False) -> Iterator[Pool]:
    """`alone` asks for one worker with many cores, in place of one for each core."""
    check_device(settings)
    wants_gpu = can_use_gpu and settings.device != "cpu"
    if settings.workers == 0:
        yield Pool(1, "cuda" if wants_gpu and _local_gpus() else "cpu", cores(), on_ray=False)
        return
    import ray

    from harbatch.cluster import session

    remote = _is_remote(settings)
    with session.connected(settings.address, max(cores(), settings.workers or 0)):
        resources = ray.cluster_resources()
        cpus, gpus = max(1, int(resources.get("CPU", 0))), int(resources.get("GPU", 0))
        if settings.device == "cuda" and not gpus:
            raise UsageError("--device is cuda, but the Ray cluster has no GPU.")
        if wants_gpu and gpus and (remote or _local_gpus()):
            threads = max(1, min(_MAX_CORES_FOR_A_GPU, cpus // gpus))
            yield Pool(1 if alone else min(settings.workers or gpus, gpus), "cuda", threads, True)
        elif alone:
            widest = max(
                int(node["Resources"].get("CPU", 1)) for node in ray.nodes() if node["Alive"]
            )
            yield Pool(1, "cpu", min(widest, 8), on_ray=True)
        else:
            yield Pool(min(settings.workers or cpus, cpus), "cpu", 1, on_ray=True)
