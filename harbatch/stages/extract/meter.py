"""Keeps the progress bar and `run.json` up to date."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harbatch.stages.extract.messages import Advance, Using
from harbatch.stages.extract.pieces import Part, outcome
from harbatch.storage import files
from harbatch.storage.runs import Run

RECORD_INTERVAL_S = 10.0
SHOW_INTERVAL_S = 0.2


class Meter:
    def __init__(self, run: Run, videos: int, deliver: Callable[[list[Part]], None]) -> None:
        self.run, self._videos, self._deliver = run, videos, deliver
        self.advance, self._done = Advance(), 0
        self._problems: dict[str, dict[str, Any]] = {}
        self._began = self._recorded = time.monotonic()
        self._shown = 0.0
        self.export: Callable[..., None] = lambda **_: None

    def deliver(self, parts: list[Part]) -> None:
        self._done += 1
        status, problem = outcome(parts)
        if problem:
            cause = files.printable(problem.partition(": ")[0])
            first = {
                "status": status,
                "cause": cause,
                "videos": 0,
                "example": files.printable(parts[0].video.uri),
            }
            self._problems.setdefault(cause, first)["videos"] += 1
        self._deliver(parts)

    def note(self, using: Using) -> None:
        if not self.advance.frames:
            self._began = time.monotonic()  # start-up is not part of the rate
        if vars(using) not in self.run.record["used"]:
            self.run.record["used"].append(vars(using))

    def figures(self, share: float) -> dict[str, Any]:
        seconds = max(time.monotonic() - self._began, 1e-6)
        return {
            "videos": self._videos,
            "videos_done": min(self._videos, max(self._done, self.advance.videos)),
            "share": round(share, 4),
            "frames": self.advance.frames,
            "frames_per_second": round(self.advance.frames / seconds, 1),
            "video_hours_per_hour": round(self.advance.video_s / seconds, 2),
            "seconds_left": round(seconds * (1 - share) / max(share, 1e-4)),
            "problems": sorted(self._problems.values(), key=lambda p: -p["videos"])[:20],
        }

    def report(self, show: Callable[[float, str], None], total_bytes: float) -> None:
        if time.monotonic() - self._shown < SHOW_INTERVAL_S:
            return
        self._shown = time.monotonic()
        figures = self.figures(min(0.999, self.advance.bytes / max(total_bytes, 1)))
        words = "{videos_done:,} of {videos:,} videos, {frames_per_second:,.0f} frames/s".format(
            **figures
        )
        show(figures["share"], words)
        self.export(
            **{n: figures[n] for n in ("frames_per_second", "video_hours_per_hour", "videos_done")},
            videos_waiting=self._videos - figures["videos_done"],
            videos_failed=sum(problem["videos"] for problem in self._problems.values()),
        )
        if time.monotonic() - self._recorded > RECORD_INTERVAL_S:
            self._recorded = time.monotonic()
            with suppress(OSError):  # only `status` reads it, and a commit will report the cause
                self.run.save(progress=figures)
