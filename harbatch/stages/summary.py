"""What a `videos` table adds up to."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from harbatch.progress import clock

_CAUSES_SHOWN = 10


@dataclass(frozen=True)
class Problem:
    status: str
    cause: str
    videos: int
    example: str

    def __str__(self) -> str:
        return f"{self.videos:,} {self.status}: {self.cause}\n    such as {self.example}"


@dataclass(frozen=True)
class VideoSummary:
    """The whole output, earlier runs included. `new_frames` and `seconds` are this run's."""

    out: str
    counts: dict[str, float]  # videos, ok, partial, failed, frames, duration_s, tracks, poses
    problems: list[Problem]
    new_frames: int = 0
    seconds: float = 0.0

    @property
    def exit_code(self) -> int:
        return 3 if self.problems else 0

    def __str__(self) -> str:
        counts = self.counts
        lines = [
            "Videos: {videos:,} ({ok:,} ok, {partial:,} partial, {failed:,} failed), ".format(
                **counts
            )
            + f"{clock(counts['duration_s'])} long",
            "People: {tracks:,} tracks, {poses:,} poses in {frames:,} frames".format(**counts),
        ]
        if "segments" in counts:
            lines.append(f"Segments: {counts['segments']:,}")
        if self.new_frames:
            rate = self.new_frames / self.seconds
            lines.append(
                f"This run: {self.new_frames:,} frames in {clock(self.seconds)}, "
                f"{rate:,.0f} a second"
            )
        lines += [f"  {problem}" for problem in self.problems[:_CAUSES_SHOWN]]
        return "\n".join([*lines, f"Tables: {self.out}"])


def summarise(out: str, videos: pa.Table, new_frames: int = 0, seconds: float = 0) -> VideoSummary:
    counts: dict[str, float] = {"videos": len(videos)}
    for status in ("ok", "partial", "failed"):
        counts[status] = pc.sum(pc.equal(videos["status"], status), min_count=0).as_py()
    for name in ("frames", "duration_s", "tracks", "poses"):
        counts[name] = round(pc.sum(videos[name], min_count=0).as_py(), 3)
    bad = videos.filter(pc.not_equal(videos["status"], "ok"))
    bad = bad.append_column("cause", pc.replace_substring_regex(bad["error"], r"(?s): .*", ""))
    groups = bad.group_by(["status", "cause"], use_threads=False)
    rows = groups.aggregate([("uri", "count"), ("uri", "first"), ("error", "first")]).to_pylist()
    problems = [
        Problem(
            row["status"],
            row["error_first"] if row["uri_count"] == 1 else row["cause"],
            row["uri_count"],
            row["uri_first"],
        )
        for row in sorted(rows, key=lambda row: -row["uri_count"])
    ]
    return VideoSummary(out, counts, problems, new_frames, seconds)
