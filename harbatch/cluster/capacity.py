"""How much of a node each worker gets, and how many workers a cluster has room for."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.thirdparty import pynvml
from ray.core.generated import autoscaler_pb2
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harbatch.cluster.pool import fed_by
from harbatch.errors import HarbatchError, UsageError
from harbatch.progress import log

MAX_CORES_FOR_A_GPU_ACTOR = 4
GPU_BYTES_FOR_AN_ACTOR = 2 * 2**30
AUTOSCALER_PATIENCE_S = 30.0
MAX_WAIT_S = 1800.0


@dataclass(frozen=True)
class Share:
    """One worker's resources."""

    cpus: int
    per_gpu: int = 0  # how many such workers share a GPU; 0 for none

    @property
    def gpus(self) -> float:
        """Ray counts in ten-thousandths, and never spreads a fraction over two GPUs."""
        return self.per_gpu and (10_000 // self.per_gpu) / 10_000

    @property
    def device(self) -> str:
        return "cuda" if self.per_gpu else "cpu"

    def __str__(self) -> str:
        return f"{self.cpus} free CPU cores" + " and a GPU" * bool(self.per_gpu)

    def room(self) -> int:
        """On the nodes that there are now."""
        return sum(
            min(
                _amount(node, "CPU") // self.cpus,
                _amount(node, "GPU") * self.per_gpu if self.per_gpu else 2**31,
            )
            for node in alive()
        )


def alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _amount(node: dict[str, Any], resource: str) -> int:
    return int(node["Resources"].get(resource, 0))


def widest() -> int:
    return max(_amount(node, "CPU") for node in alive())


def on_nodes(
    nodes: list[dict[str, Any]], function: Callable[..., Any], *arguments: Any
) -> list[Any]:
    """What a call gives on each, however busy it is, but for None. Actors report broken nodes."""
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    call, answers = ray.remote(function), []
    for started in [
        call.options(num_cpus=0, scheduling_strategy=p).remote(*arguments) for p in places
    ]:
        with suppress(RayError):
            answers.append(ray.get(started))
    return [answer for answer in answers if answer is not None]


def may_grow() -> bool:
    """Whether KubeRay or a cluster launcher runs it. Both name their nodes' groups."""
    return any(node["Labels"].get("ray.io/node-group") for node in alive())


def obtain(share: Share, count: int = 1) -> bool:
    """Whether there is room, after waiting for any nodes that the autoscaler starts for it."""
    if share.room() >= count or not may_grow():
        return share.room() >= count
    bundle = {"CPU": float(share.cpus)} | ({"GPU": share.gpus} if share.gpus else {})
    request, told = ray.util.placement_group([bundle] * count), ""
    began = heard = time.monotonic()
    try:
        while not request.wait(1) and share.room() < count:
            now = time.monotonic()
            if news := _autoscaler_news(began_s=time.time() - (now - began)):
                heard = now
                if news != told:
                    log.info("Waiting for a node with %s. %s", share, told := news)
            if now - began > MAX_WAIT_S:
                raise HarbatchError(
                    f"No node with {share} has come in {MAX_WAIT_S / 60:g} minutes. {told} Check "
                    "the quota, the image and `ray status`, and run the same command again."
                )
            if now - heard > AUTOSCALER_PATIENCE_S:
                break
    finally:
        ray.util.remove_placement_group(request)
    return share.room() >= count


def _autoscaler_news(began_s: float) -> str:
    """Empty where it is not trying. A launch that failed, as spot ones do, is tried again."""
    worker: Any = ray._private.worker.global_worker
    reply = worker.gcs_client.get_cluster_status(timeout_s=30)
    state = autoscaler_pb2.GetClusterStatusReply.FromString(reply).autoscaling_state  # type: ignore[attr-defined]
    if failed := [r for r in state.failed_instance_requests if r.failed_ts >= began_s]:
        return f"The autoscaler could not start one: {failed[-1].reason[:300]}."
    is_trying = state.pending_instances or state.pending_instance_requests
    return "The autoscaler is starting one." if is_trying else ""


def gpu_share(per_gpu: int | None, workers: int | None) -> Share:
    """By default, as many to a GPU as its cores can feed and its memory can hold."""
    nodes = [node for node in alive() if _amount(node, "GPU") and _amount(node, "CPU")]
    cores = max(1, min(_amount(node, "CPU") // _amount(node, "GPU") for node in nodes))
    if per_gpu is None:
        limits = [size // GPU_BYTES_FOR_AN_ACTOR for size in on_nodes(nodes, _gpu_bytes)]
        if workers:  # Ray fills one GPU before the next, and would leave some unused
            limits.append(math.ceil(workers / sum(_amount(node, "GPU") for node in nodes)))
        per_gpu = max(1, min([fed_by(cores), *limits]))
    elif per_gpu > cores:
        raise UsageError(
            f"--actors-per-gpu is {per_gpu}, but a node has only {cores} CPU cores for each GPU, "
            "and every actor needs one."
        )
    return Share(min(MAX_CORES_FOR_A_GPU_ACTOR, cores // per_gpu), per_gpu)


def _gpu_bytes() -> int | None:
    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return min((pynvml.nvmlDeviceGetMemoryInfo(gpu).total for gpu in handles), default=None)
    except pynvml.NVMLError:
        return None
