"""How much of a node each worker gets, and how many workers a cluster has room for."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.thirdparty import pynvml
from ray.core.generated import autoscaler_pb2
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harbatch.errors import UsageError
from harbatch.progress import log

MAX_ACTORS_FOR_A_GPU = 8
CORES_FOR_A_GPU_ACTOR = 2  # one decodes while the other tracks
MAX_CORES_FOR_A_GPU_ACTOR = 4
GPU_BYTES_FOR_AN_ACTOR = 2 * 2**30
AUTOSCALER_PATIENCE_S = 30.0


@dataclass(frozen=True)
class Share:
    """One worker's resources."""

    cpus: int
    per_gpu: int = 0  # how many such workers share a GPU; 0 for none

    @property
    def gpus(self) -> float:
        """Ray counts in ten-thousandths, and never spreads a fraction over two GPUs."""
        return self.per_gpu and (10_000 // self.per_gpu) / 10_000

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


def on_node(node: dict[str, Any], function: Callable[..., Any], *arguments: Any) -> Any:
    """Starts a call there, however busy it is."""
    place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(function).options(num_cpus=0, scheduling_strategy=place).remote(*arguments)


def may_grow() -> bool:
    """Whether KubeRay or a cluster launcher runs it. Both name their nodes' groups."""
    return any(node["Labels"].get("ray.io/node-group") for node in alive())


def obtain(share: Share, count: int = 1) -> bool:
    """Whether there is room, after waiting for any nodes that the autoscaler starts for it."""
    if share.room() >= count or not may_grow():
        return share.room() >= count
    bundle = {"CPU": float(share.cpus)} | ({"GPU": share.gpus} if share.gpus else {})
    request, is_told = ray.util.placement_group([bundle] * count), False
    deadline = time.monotonic() + AUTOSCALER_PATIENCE_S
    try:
        while not request.wait(1) and share.room() < count and time.monotonic() < deadline:
            if _is_starting_nodes():
                deadline = time.monotonic() + AUTOSCALER_PATIENCE_S
                if not is_told:
                    log.info("Waiting for the autoscaler to start a node with %s.", share)
                is_told = True
    finally:
        ray.util.remove_placement_group(request)
    return share.room() >= count


def _is_starting_nodes() -> bool:
    worker: Any = ray._private.worker.global_worker
    reply = worker.gcs_client.get_cluster_status(timeout_s=30)
    state = autoscaler_pb2.GetClusterStatusReply.FromString(reply).autoscaling_state  # type: ignore[attr-defined]
    return bool(state.pending_instances or state.pending_instance_requests)


def gpu_share(per_gpu: int | None, workers: int | None) -> Share:
    """By default, as many to a GPU as its cores can feed and its memory can hold."""
    nodes = [node for node in alive() if _amount(node, "GPU") and _amount(node, "CPU")]
    cores = max(1, min(_amount(node, "CPU") // _amount(node, "GPU") for node in nodes))
    if per_gpu is None:
        sizes = filter(None, ray.get([on_node(node, _gpu_bytes) for node in nodes]))
        limits = [size // GPU_BYTES_FOR_AN_ACTOR for size in sizes]
        if workers:  # Ray fills one GPU before the next, and would leave some unused
            limits.append(math.ceil(workers / sum(_amount(node, "GPU") for node in nodes)))
        per_gpu = max(1, min(MAX_ACTORS_FOR_A_GPU, cores // CORES_FOR_A_GPU_ACTOR, *limits))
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
