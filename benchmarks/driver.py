"""How much one driver can hand out and commit, when the work itself takes no time.

python -m benchmarks.driver

The schedule, the messages, the pieces and the commits are real. Only tracking is left out.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

import harbatch
from harbatch import tables
from harbatch.cluster import actors
from harbatch.cluster.capacity import Share
from harbatch.cluster.pool import cores
from harbatch.cluster.ray_pool import RayPool
from harbatch.pose.packs import Pack
from harbatch.skeleton import BODY25
from harbatch.stages import keypoints
from harbatch.stages.extract import driver
from harbatch.stages.extract.messages import Advance, Finished, Saved
from harbatch.stages.extract.pieces import Part, write_piece
from harbatch.storage.folder import Folder
from tests.support import outputs

ACTORS = 256


class StandIn:
    def __init__(self, rows: int, reports: int, settings: Any, *_: object) -> None:
        self._folder, self._reports = Folder(settings.out), reports
        self._people = outputs.person("walk", 0, rows / 30)
        self._people.keypoints[:] = (self._people.keypoints * 16).round() / 16

    def __call__(self, jobs: list) -> Iterator[object]:
        schema, results = tables.keypoints(BODY25), []
        for job in jobs:
            yield from [Advance(frames=1)] * self._reports
            table = keypoints.to_table(self._people, job.video.video_id, schema)
            results.append((Part(job.video, frames=len(table), poses=len(table)), table))
        yield Saved(write_piece(self._folder, results))
        yield Finished()


class Handles:
    """One machine cannot hold 256 processes, so several of the pool's members share each."""

    def __init__(self, real: Any) -> None:
        self._made = [real.remote() for _ in range(cores())]

    def remote(self) -> Any:
        self._made.append(self._made.pop(0))
        return self._made[-1]


def shared_processes(real: Any, pool: actors.ActorPool, *arguments: Any) -> None:
    real(pool, *arguments)
    pool._class = Handles(pool._class)


def measure(videos: int, rows: int, reports: int) -> tuple[float, float]:
    """Seconds in all, and the driver's own CPU seconds."""
    marks = []

    def supervise(*arguments: Any, real: Any = driver.supervise) -> None:
        marks.append((time.perf_counter(), sum(psutil.Process().cpu_times()[:2])))
        real(*arguments)

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        os.mkdir(archive := Path(name, "videos"))
        for n in range(videos):
            (archive / f"{n}.mp4").write_bytes(b"0")
        real = actors.ActorPool.__init__
        for target, attribute, value in (
            (driver, "_make_worker", partial(StandIn, rows, reports)),
            (driver, "supervise", supervise),
            (Pack, "fetch", lambda _: []),
            (RayPool, "size", ACTORS),
            (Share, "room", lambda _: ACTORS),
            (actors.ray, "kill", lambda _: None),  # the processes go with the private Ray
            (actors.ActorPool, "__init__", lambda *a: shared_processes(real, *a)),
        ):
            stack.enter_context(patch.object(target, attribute, value))
        harbatch.extract(archive, Path(name, "out"), device="cpu")
        return time.perf_counter() - marks[0][0], sum(psutil.Process().cpu_times()[:2]) - marks[0][
            1
        ]


def main() -> None:
    for unit, count, sizes in (
        ("videos of 30 rows", 40_000, (40_000, 30, 0)),
        ("progress reports", 40_000, (1000, 30, 40)),
        ("rows, in videos of 6,000", 6_000_000, (1000, 6000, 0)),
    ):
        seconds, cpu_s = measure(*sizes)
        print(
            f"{count / seconds:,.0f} {unit} a second, beside the stand-ins; "
            f"{count / cpu_s:,.0f} for each CPU second of the driver",
            flush=True,
        )


if __name__ == "__main__":
    main()
