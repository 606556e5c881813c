"""`run --dry-run`: what a job would take, from a sample of its videos. It writes nothing."""

import io
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harbatch import tables
from harbatch.cluster.pool import cores, fed_by, local_gpus
from harbatch.errors import UsageError, VideoError
from harbatch.job import loading, probing
from harbatch.progress import clock
from harbatch.settings import ExtractSettings
from harbatch.skeleton import SKELETONS
from harbatch.stages import keypoints, packs
from harbatch.stages.extract.worker import load_models
from harbatch.stages.outputs import KEYPOINTS
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import all_videos, read_shards
from harbatch.storage.sources import Source, find_videos
from harbatch.tracking.people import People
from harbatch.tracking.spans import thinned
from harbatch.tracking.tracker import Tracker
from harbatch.video.opening import open_video

HEADERS_READ = 100
VIDEOS_TRIED = 8
TRIAL_S = 3.0  # of work on each


@dataclass(frozen=True)
class StageEstimate:
    videos: int  # that are still to do
    done: int
    video_hours: float = 0.0
    seconds: float = 0.0
    output_bytes: int = 0
    workers: int = 1
    device: str = "cpu"
    unreadable_share: float = 0.0

    def __str__(self) -> str:
        lines = [f"{self.videos:,} videos to do, and {self.done:,} done"]
        if self.videos:
            lines += [
                f"about {clock(3600 * self.video_hours)} of video",
                f"about {clock(self.seconds)} on {self.workers} workers like this "
                f"machine's, on {self.device}",
                f"about {self.output_bytes / 1e6:,.1f} MB of keypoints",
            ]
        if self.unreadable_share:
            lines.append(f"{self.unreadable_share:.0%} of the sample cannot be read")
        return "\n".join(f"  {line}" for line in lines)


@dataclass(frozen=True)
class Estimate:
    stages: dict[str, StageEstimate]  # those that read videos
    exit_code = 0

    def __str__(self) -> str:
        parts = [f"{name}:\n{estimate}" for name, estimate in self.stages.items()]
        end = "The job's checks pass. Only extraction is estimated, and nothing was written."
        return "\n".join([*parts, end])


def estimate(uri: str) -> Estimate:
    stages = loading.load(uri)
    probing.probe(stages, for_here=False)
    return Estimate({name: _of(s) for name, s in probing.extractions(stages).items()})


def _of(settings: ExtractSettings) -> StageEstimate:
    listed = find_videos(settings.sources)
    stored = all_videos(read_shards(Folder(settings.out), [KEYPOINTS]))
    known = set(zip(*(stored[name].to_pylist() for name in ("uri", "stamp")), strict=True))
    todo = [video for video in listed if (files.printable(video.uri), video.stamp) not in known]
    if not (total_bytes := sum(video.size for video in todo)):
        return StageEstimate(len(todo), len(listed) - len(todo))
    # Drawn by size, so that the mean of seconds for each byte is the whole archive's.
    chance = random.Random(0)
    sample = chance.choices(todo, [video.size for video in todo], k=HEADERS_READ)
    with ThreadPoolExecutor(8) as threads:
        durations_s = dict(zip(set(sample), threads.map(_duration_s, set(sample)), strict=True))
    densities = [durations_s[video] / video.size for video in sample]
    if not any(densities):
        raise UsageError(f"No sampled video states its length or opens, such as {sample[0].uri}.")
    video_s = total_bytes * sum(densities) / len(sample)

    has_gpu = settings.device != "cpu" and packs.open_pack(settings.models).runs_on_cuda
    device = "cuda" if has_gpu and local_gpus() else "cpu"
    tried = chance.choices(sample, densities, k=VIDEOS_TRIED)  # and so by duration
    cost, size = _try(settings, device, {video: durations_s[video] for video in tried}, tried)
    per_gpu = settings.actors_per_gpu or fed_by(cores() // max(1, local_gpus()))
    here = local_gpus() * per_gpu if device == "cuda" else cores()
    workers = here if settings.workers is None else max(1, settings.workers)
    return StageEstimate(
        len(todo),
        len(listed) - len(todo),
        video_s / 3600,
        video_s * cost / workers,
        round(video_s * size),
        workers,
        device,
        densities.count(0) / len(sample),
    )


def _duration_s(video: Source) -> float:
    try:
        with video.open() as file, open_video(file) as reader:
            return reader.header_duration_s
    except (VideoError, OSError):
        return 0.0


def _try(
    settings: ExtractSettings, device: str, durations_s: dict[Source, float], tried: list[Source]
) -> tuple[float, float]:
    """Seconds of work and bytes of Parquet, for each second of video."""
    models = load_models(settings, packs.open_pack(settings.models), device, 1)
    skeleton, chance = SKELETONS[settings.skeleton], random.Random(0)
    schema, costs, rates, parts = tables.keypoints(skeleton), [], [], {}
    for video in tried:
        start_s = chance.uniform(0, max(0, durations_s[video] - 20))
        tracker = Tracker(models, skeleton, exact=settings.exact, speed=video.speed)
        marks: list[tuple[float, float]] = []
        found = []
        try:
            with video.open() as file, open_video(file) as reader:
                frames = reader.frames(start_s)
                if settings.fps:
                    frames = thinned(frames, 1 / (settings.fps * video.speed))
                # The first keyframe is not timed: it pays for seeking and compiling.
                for key, people in tracker.run(frames):
                    marks.append((time.perf_counter(), key.time_s))
                    found.append(people)
                    if marks[-1][0] - marks[0][0] > TRIAL_S:
                        break
        except (VideoError, OSError):
            continue
        if len(marks) > 1:
            span_s = marks[-1][1] - marks[0][1]
            costs.append((marks[-1][0] - marks[0][0]) / span_s)
            rates.append(sum(map(len, found[1:])) / span_s)
            # One part for each video: a repeat would compress too well.
            parts[video] = keypoints.to_table(People.joined(found), video.video_id, schema)
    if not costs:
        raise UsageError(f"None of the sampled videos could be tracked, such as {tried[0].uri}.")
    with tables.parquet_writer(file := io.BytesIO(), schema) as writer:
        for part in parts.values():
            writer.write_table(part)
    row_bytes = len(file.getvalue()) / max(1, sum(map(len, parts.values())))
    return sum(costs) / len(costs), row_bytes * sum(rates) / len(rates)
