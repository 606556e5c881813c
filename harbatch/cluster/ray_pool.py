"""A pool that is fitted to a Ray cluster."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harbatch.cluster import capacity, metrics
from harbatch.cluster.actors import ActorPool
from harbatch.cluster.capacity import Share
from harbatch.cluster.events import MakeWorker, NextTask
from harbatch.cluster.pool import Pool
from harbatch.cluster.provisions import Provisions
from harbatch.errors import UsageError
from harbatch.progress import log
from harbatch.settings import Compute

ATTEMPTS = 3
MAX_CORES_ALONE = 8
_RECOUNT_S = 2.0


def share_for(settings: Compute, wants_gpu: bool, team: int | None) -> Share:
    """What each worker gets. A request that the cluster cannot meet is refused."""
    if wants_gpu and capacity.obtain(Share(1, 1)):
        share = capacity.gpu_share(1 if team else settings.actors_per_gpu, settings.workers)
    elif wants_gpu and settings.device == "cuda":
        raise UsageError(
            "--device is cuda, but the Ray cluster has no node with a GPU and a CPU core, and "
            "no autoscaler is starting one. Add such a node, or use --device cpu."
        )
    elif capacity.obtain(Share(1)):
        share = Share(min(capacity.widest(), MAX_CORES_ALONE) if team == 1 else 1)
        if wants_gpu:
            log.info("The cluster offers no GPU, so this runs on CPUs.")
    else:
        raise UsageError(
            "The Ray cluster offers no CPU core, and no autoscaler is starting a node with one."
        )
    if team and not capacity.obtain(share, team):
        raise UsageError(
            f"--workers is {team}, but there is room for only {share.room()} on {share.device}."
        )
    return share


@dataclass
class RayPool(Pool):
    share: Share
    most: int | None
    provisions: Provisions
    _counted: tuple[float, int] = (-_RECOUNT_S, 0)  # when, and how many

    @property
    def size(self) -> int:
        """Beyond the present nodes only where --workers says how far to go."""
        if (now := time.monotonic()) - self._counted[0] >= _RECOUNT_S:
            room = self.most if self.most and capacity.may_grow() else self.share.room()
            self._counted = (now, max(1, min(room, self.most or room)))
        return self._counted[1]

    def export(self, **figures: float) -> None:
        metrics.report(**figures)

    def run_together(self, work: Callable[[str, int], None]) -> None:
        from harbatch.cluster import ddp  # it imports torch

        ddp.run(work, self.size, self.device, self.threads, self.provisions)

    def _run(self, make: MakeWorker, next_task: NextTask, stall_timeout_s: float) -> Any:
        actors = ActorPool(make, lambda: self.size, self.share, self.provisions, stall_timeout_s)
        return actors.run(next_task)

    @property
    def _attempts(self) -> int:
        return ATTEMPTS
