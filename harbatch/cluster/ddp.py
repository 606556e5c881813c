"""Runs one function on several workers that torch.distributed joins, through Ray Train."""

import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
from ray.train.torch.config import _TorchBackend

from harbatch.cluster import session
from harbatch.cluster.events import describe
from harbatch.cluster.provisions import Provisions
from harbatch.errors import HarbatchError

MAX_RESTARTS = 3
MAX_FAILED_STARTS = 20  # each waits a minute for room, as after a spot node has gone


class _LoopbackBackend(_TorchBackend):
    """torch's usual meeting point listens on every interface. On one machine, a file will do."""

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # In Ray's temporary home, which goes when the private Ray does.
        store = Path(os.environ["HOME"], f"ddp-{uuid.uuid4().hex}").as_uri()
        count, start = len(worker_group), worker_group.execute_single_async
        ray.get([start(n, _meet, backend_config.backend, store, n, count) for n in range(count)])


def _meet(backend: str, store: str, rank: int, workers: int) -> None:
    if sys.platform != "win32":
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    torch.distributed.init_process_group(backend, store, rank=rank, world_size=workers)


class _LoopbackConfig(ray.train.torch.TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _LoopbackBackend


def run(
    work: Callable[[str, int], None],
    workers: int,
    device: str,
    threads: int,
    provisions: Provisions,
) -> None:
    """`work` gets its device and threads. If a worker dies, all start again: it must checkpoint."""

    def on_worker() -> None:
        session.restore_home()
        provisions.take()
        work(str(ray.train.torch.get_device()), threads)

    backend = "nccl" if device == "cuda" and torch.distributed.is_nccl_available() else "gloo"
    config = _LoopbackConfig if session.is_private() else ray.train.torch.TorchConfig
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:  # for Ray Train's own notes; no weights go there
        trainer = ray.train.torch.TorchTrainer(
            on_worker,
            torch_config=config(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=device == "cuda", resources_per_worker={"CPU": threads}
            ),
            run_config=ray.train.RunConfig(
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(  # type: ignore[call-arg]
                    max_failures=MAX_RESTARTS, controller_failure_limit=MAX_FAILED_STARTS
                ),
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
            raise HarbatchError(f"Training stopped: {describe(causes[0])}") from None
