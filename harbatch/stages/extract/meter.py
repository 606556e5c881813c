"""Keeps the progress bar and `run.json` up to date."""

import time
from collections.abc import Callable
from contextlib import suppress

from harbatch.stages.extract.messages import Advance, Using
from harbatch.stages.extract.pieces import Part
from harbatch.storage.runs import Run

RECORD_INTERVAL_S = 10.0


class Meter:
    def __init__(self, run: Run, videos: int, deliver: Callable[[list[Part]], None]) -> None:
        self.run, self._videos, self._deliver = run, videos, deliver
        self.advance, self._done = Advance(), 0
        self._began = self._recorded = time.monotonic()

    def deliver(self, parts: list[Part]) -> None:
        self._done += 1
        self._deliver(parts)

    def note(self, using: Using) -> None:
        if not self.advance.frames:
            self._began = time.monotonic()  # start-up is not part of the rate
        if vars(using) not in self.run.record["used"]:
            self.run.record["used"].append(vars(using))

    def figures(self, share: float) -> dict[str, float]:
        seconds = max(time.monotonic() - self._began, 1e-6)
        return {
            "videos": self._videos,
            "videos_done": self._done,
            "share": round(share, 4),
            "frames": self.advance.frames,
            "frames_per_second": round(self.advance.frames / seconds, 1),
            "video_hours_per_hour": round(self.advance.video_s / seconds, 2),
        }

    def report(self, show: Callable[[float, str], None], total_bytes: float) -> None:
        figures = self.figures(min(0.999, self.advance.bytes / max(total_bytes, 1)))
        words = f"{self._done:,} of {self._videos:,} videos, {figures['frames_per_second']:,.0f} frames/s"
        show(figures["share"], words)
        if time.monotonic() - self._recorded > RECORD_INTERVAL_S:
            self._recorded = time.monotonic()
            with suppress(OSError):  # only `status` reads it, and a commit will report the cause
                self.run.save(progress=figures)
