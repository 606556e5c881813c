"""A pool of Ray actors, each with one device, that replaces those that crash or hang."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError

from harbatch.cluster import session
from harbatch.cluster.events import Lost, MakeWorker, NextTask, describe
from harbatch.errors import HarbatchError

_MAX_FAILED_STARTS = 5
_WAIT_S = 1.0
_START_S = 300.0  # for loading libraries and weights, however short --stall-timeout is


class Actor:
    def __init__(self) -> None:
        session.restore_home()

    def placed(self) -> None:
        """Returns once the cluster has found room for it, which can rightly take a long time."""

    def start(self, make: MakeWorker, device: str, threads: int) -> str | None:
        try:
            self._worker = make(device, threads)
        except Exception as error:
            return describe(error)
        return None

    def run(self, task: Any) -> Iterator[Any]:
        try:
            yield from self._worker(task)
        except Exception as error:
            yield Lost(describe(error))


@dataclass(eq=False)
class _Member:
    handle: Any
    task: Any = None
    heard_at: float | None = field(default=None)  # None while it waits for a place


class ActorPool:
    def __init__(
        self, make: MakeWorker, size: int, device: str, threads: int, stall_timeout_s: float
    ) -> None:
        self._size, self._stall_timeout_s = size, stall_timeout_s
        self._start_with = (make, device, threads)
        self._class = ray.remote(num_cpus=threads, num_gpus=int(device == "cuda"))(Actor)
        self._idle: list[_Member] = []
        self._awaited: dict[Any, _Member] = {}  # by the reference or stream that is awaited
        self._failed_starts = 0

    def run(self, next_task: NextTask) -> Iterator[tuple[Any, Any]]:
        """Tasks and their events. Actors are started only as there are tasks for them."""
        waiting: deque[Any] = deque()
        try:
            while True:
                busy = sum(member.task is not None for member in self._awaited.values())
                while busy + len(waiting) < self._size and (task := next_task()) is not None:
                    waiting.append(task)
                if not busy and not waiting:
                    return
                while waiting and self._idle:
                    self._assign(self._idle.pop(), waiting.popleft())
                    busy += 1
                for _ in range(busy + len(waiting) - len(self._awaited)):
                    member = _Member(self._class.remote())
                    self._awaited[member.handle.placed.remote()] = member
                yield from self._listen()
        finally:
            for member in (*self._idle, *self._awaited.values()):
                ray.kill(member.handle)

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
            except RayError:
                yield from self._lose(source, "the worker crashed, or was killed")
        for source in silent:
            heard_at = self._awaited[source].heard_at
            is_starting = self._awaited[source].task is None
            limit_s = max(self._stall_timeout_s, _START_S * is_starting)
            if heard_at is not None and now - heard_at > limit_s:
                reason = f"the worker hung: no progress in {limit_s:g} s"
                yield from self._lose(source, reason)

    def _receive(self, source: Any, now: float) -> Iterator[tuple[Any, Any]]:
        member = self._awaited[source]
        if member.task is None:
            if problem := ray.get(source):
                yield from self._lose(source, problem)
                return
            del self._awaited[source]
            if member.heard_at is None:
                self._awaited[member.handle.start.remote(*self._start_with)] = member
            else:
                self._failed_starts = 0
                self._idle.append(member)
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
        if member.task is not None:
            yield member.task, Lost(reason)
            return
        self._failed_starts += 1
        if self._failed_starts >= max(_MAX_FAILED_STARTS, 2 * self._size):
            raise HarbatchError(f"Workers cannot start: {reason}")
