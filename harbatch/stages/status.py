"""How an output is getting on. It only reads, so it is safe during a run."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from harbatch.progress import clock
from harbatch.stages.outputs import EXTRACT, ROW_TABLES
from harbatch.stages.summary import Problem, VideoSummary, summarise
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import all_videos, read_shards
from harbatch.storage.runs import find_run, read_run

SILENT_AFTER_S = 120


@dataclass(frozen=True)
class Status:
    stage: str
    state: str  # running, finished, stopped, or silent: "running" with no recent sign of life
    reason: str | None
    updated: str
    progress: dict[str, Any]  # of the latest run
    run_problems: list[Problem]  # those that an unfinished run has met, committed or not
    tables: VideoSummary | None  # what is committed

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        states = {
            "stopped": f"stopped ({self.reason}); run the same command to continue",
            "silent": "silent: it was probably killed; run the same command to continue",
        }
        lines = [f"{self.stage} is {states.get(self.state, self.state)}. Last seen {self.updated}."]
        if self.progress:
            lines.append(
                "Latest run: {videos_done:,} of {videos:,} videos ({share:.0%}), "
                "{frames_per_second:,.0f} "
                "frames/s, {video_hours_per_hour:g} video-hours an hour".format(**self.progress)
            )
            if self.state == "running" and "seconds_left" in self.progress:
                lines[-1] += f", {clock(self.progress['seconds_left'])} left"
        lines += [f"  {problem}" for problem in self.run_problems]
        if self.tables:
            lines += ["Committed so far:"] * (self.state != "finished") + [str(self.tables)]
        return "\n".join(lines)


def status(out: str) -> Status:
    folder = Folder(out)
    inner = find_run(Folder(folder / EXTRACT))
    if (
        inner
        and inner["state"] != "finished"
        and (find_run(folder) or {}).get("stage") in ("label", None)
    ):
        folder = Folder(folder / EXTRACT)  # labelling has not got past its extraction
    run = read_run(folder)
    state, progress = run["state"], dict(run.get("progress", {}))
    silence = datetime.now(UTC) - datetime.fromisoformat(run["updated"])
    if (
        state == "running"
        and run["stage"] == "extract"
        and silence.total_seconds() > SILENT_AFTER_S
    ):
        state = "silent"
    problems = [Problem(**problem) for problem in progress.pop("problems", [])]
    tables = None
    if run["stage"] in ROW_TABLES:
        tables = summarise(folder.uri, all_videos(read_shards(folder, ROW_TABLES[run["stage"]])))
    is_over = state == "finished"
    return Status(
        run["stage"],
        state,
        run.get("reason"),
        run["updated"],
        progress,
        [] if is_over else problems,
        tables,
    )
