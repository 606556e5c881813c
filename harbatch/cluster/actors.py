"""A pool of Ray actors, each pinned to one device, that follows the work and the cluster's size."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError

from harbatch.cluster import capacity, metrics, session
from harbatch.cluster.events import Lost, MakeWorker, NextTask, describe
from harbatch.cluster.provisions import Provisions
from harbatch.errors import HarbatchError
from harbatch.progress import log

IDLE_S = 30.0  # after which an actor without work is released, so that its node can be too
_MAX_FAILED_STARTS = 5
_WAIT_S = 1.0
_START_S = 300.0  # for loading libraries and weights, however short --stall-timeout is
_REMIND_S = 60.0
_CREDENTIALS = re.compile(r"://[^/@\s]+@")  # pip quotes its index's address


class Actor:
    def __init__(self) -> None:
        session.restore_home()

    def placed(self) -> str:
        """Returns once the cluster has found room for it, which can rightly take a long time."""
        return ray.get_runtime_context().get_node_id()

    def start(
        self, provisions: Provisions, make: MakeWorker, device: str, threads: int
    ) -> str | None:
        try:
            provisions.take()
            self._worker = make(device, threads)
        except Exception as error:
            return describe(error)
        return None

    def run(self, task: Any) -> Iterator[Any]:
        try:
            for event in self._worker(task):  # noqa: UP028  (Ray sends values, which lists refuse)
                yield event
        except Exception as error:
            yield Lost(describe(error))


@dataclass(eq=False)
class _Member:
    handle: Any
    node: str | None = None  # None while it waits for a place
    task: Any = None
    heard_at: float = 0.0


class ActorPool:
    def __init__(
        self,
        make: MakeWorker,
        size: Callable[[], int],
        share: capacity.Share,
        provisions: Provisions,
        stall_timeout_s: float,
    ) -> None:
        self._size, self._share, self._stall_timeout_s = size, share, stall_timeout_s
        self._start_with = (provisions, make, share.device, share.cpus)
        self._class = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus)(Actor)
        self._idle: list[_Member] = []
        self._awaited: dict[Any, _Member] = {}  # by the reference or stream that is awaited
        self._failed_starts = self._lost = 0
        self._tended_at = self._placed_at = self._paused_until = time.monotonic()

    def run(self, next_task: NextTask) -> Iterator[tuple[Any, Any]]:
        """Tasks and their events. Actors are started only as there are tasks for them."""
        waiting: deque[Any] = deque()
        try:
            while True:
                busy = sum(member.task is not None for member in self._awaited.values())
                while busy + len(waiting) < self._size() and (task := next_task()) is not None:
                    waiting.append(task)
                if not busy and not waiting:
                    return
                while waiting and self._idle:
                    self._assign(self._idle.pop(), waiting.popleft())
                    busy += 1
                # An actor that has no place yet is what asks the autoscaler for a node.
                is_paused = busy and time.monotonic() < self._paused_until
                for _ in range(0 if is_paused else busy + len(waiting) - len(self._awaited)):
                    member = _Member(self._class.remote())
                    self._awaited[member.handle.placed.remote()] = member
                if time.monotonic() - self._tended_at > _WAIT_S:
                    self._tend(busy, len(waiting))
                yield from self._listen()
        finally:
            for member in (*self._idle, *self._awaited.values()):
                ray.kill(member.handle)
            metrics.report(workers_busy=0, tasks_waiting=0, workers_lost=self._lost)

    def _tend(self, busy: int, waiting: int) -> None:
        self._tended_at = now = time.monotonic()
        metrics.report(workers_busy=busy, tasks_waiting=waiting, workers_lost=self._lost)
        while self._idle and now - self._idle[0].heard_at > IDLE_S:
            ray.kill(self._idle.pop(0).handle)
        unplaced = [source for source, member in self._awaited.items() if not member.node]
        if len(unplaced) < len(self._awaited):
            self._placed_at = now
        elif now - self._placed_at > _REMIND_S:
            self._placed_at = now
            log.warning("Waiting for a node with %s: the cluster has none now.", self._share)
        for source in unplaced[::-1][: max(0, len(self._awaited) - busy - waiting)]:
            ray.kill(self._awaited.pop(source).handle)

    def _assign(self, member: _Member, task: Any) -> None:
        member.task, member.heard_at = task, time.monotonic()
        self._awaited[member.handle.run.remote(task)] = member

    def _listen(self) -> Iterator[tuple[Any, Any]]:
        awaited = list(self._awaited)
        ray.wait(awaited, timeout=_WAIT_S)
        ready, silent = ray.wait(awaited, num_returns=len(awaited), timeout=0)
        now = time.monotonic()
        for source in ready:
            try:
                yield from self._receive(source, now)
            except OutOfMemoryError:
                yield from self._lose(source, "the worker ran out of memory")
            except RayError as error:
                reason = "the worker crashed, or was killed"
                if self._awaited[source].task is None:  # such as a package that would not install
                    reason += f": {_CREDENTIALS.sub('://', str(error).strip())[-300:]}"
                yield from self._lose(source, reason)
        for source in silent:
            member = self._awaited[source]
            limit_s = max(self._stall_timeout_s, _START_S * (member.task is None))
            if member.node and now - member.heard_at > limit_s:
                yield from self._lose(source, f"the worker hung: no progress in {limit_s:g} s")

    def _receive(self, source: Any, now: float) -> Iterator[tuple[Any, Any]]:
        member = self._awaited[source]
        if member.node is None:
            member.node = ray.get(source)
            self._awaited[member.handle.start.remote(*self._start_with)] = self._awaited.pop(source)
        elif member.task is None:
            if problem := ray.get(source):
                yield from self._lose(source, problem)
                return
            self._failed_starts = 0
            self._idle.append(self._awaited.pop(source))
        elif (reference := next(source, None)) is None:
            member.task = None
            self._idle.append(self._awaited.pop(source))
        elif isinstance(event := ray.get(reference), Lost):
            yield from self._lose(source, event.reason)  # its device may be in a bad state
        else:
            yield member.task, event
        member.heard_at = now

    def _lose(self, source: Any, reason: str) -> Iterator[tuple[Any, Lost]]:
        member = self._awaited.pop(source)
        ray.kill(member.handle)
        self._lost += 1
        lost_node = bool(member.node) and all(n["NodeID"] != member.node for n in capacity.alive())
        if member.task is not None:
            yield member.task, Lost(reason, is_blameless=lost_node)
        elif not lost_node:
            self._failed_starts += 1
            if self._failed_starts < _MAX_FAILED_STARTS:
                return
            if self._idle or any(other.task is not None for other in self._awaited.values()):
                # One broken node must not end a run that others carry on.
                log.warning("Some workers cannot start, and will be tried again later: %s", reason)
                self._failed_starts, self._paused_until = 0, time.monotonic() + _START_S
            elif self._failed_starts >= 2 * self._share.room():
                raise HarbatchError(f"Workers cannot start: {reason}")
