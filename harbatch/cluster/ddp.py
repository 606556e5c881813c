"""Runs one function on several workers that torch.distributed joins, through Ray Train."""

import logging
import os
import tempfile
from collections.abc import Callable

import ray.train
import ray.train.torch
import torch

from harbatch.cluster import session
from harbatch.cluster.events import describe
from harbatch.errors import HarbatchError

MAX_RESTARTS = 3


def run(work: Callable[[str, int], None], workers: int, device: str, threads: int) -> None:
    """`work` gets its device and threads. If a worker dies, all start again: it must checkpoint."""

    def on_worker() -> None:
        session.restore_home()
        work(str(ray.train.torch.get_device()), threads)

    backend = "nccl" if device == "cuda" and torch.distributed.is_nccl_available() else "gloo"
    loopback = (
        {"GLOO_SOCKET_IFNAME": "lo"}
        if session.is_private() and os.path.exists("/sys/class/net/lo")
        else {}
    )
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:  # for Ray Train's own notes; no weights go there
        trainer = ray.train.torch.TorchTrainer(
            on_worker,
            torch_config=ray.train.torch.TorchConfig(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=device == "cuda", resources_per_worker={"CPU": threads}
            ),
            run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # the stubs are of Train v1
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=MAX_RESTARTS),
                worker_runtime_env={"env_vars": loopback},
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            causes = list(getattr(error, "worker_failures", {}).values()) or [error]
            raise HarbatchError(f"Training stopped: {describe(causes[0])}") from None
