"""The driver of an extraction, which only lists, hands out work and commits."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Any

from harbatch import progress, tables
from harbatch.cluster.events import Lost, Needs, Worker
from harbatch.cluster.pool import check_device, open_pool
from harbatch.errors import HarbatchError, UsageError, VideoError
from harbatch.pose.packs import Pack
from harbatch.settings import ExtractSettings
from harbatch.skeleton import SKELETONS
from harbatch.stages.extract.committer import Committer
from harbatch.stages.extract.messages import Advance, Cut, Finished, Job, Saved, Using
from harbatch.stages.extract.meter import Meter
from harbatch.stages.extract.pieces import PIECES, find_parts
from harbatch.stages.extract.planning import make_plan
from harbatch.stages.extract.schedule import Schedule
from harbatch.stages.outputs import KEYPOINTS
from harbatch.stages.packs import check_runs_on, open_pack
from harbatch.stages.summary import VideoSummary, summarise
from harbatch.storage import forgotten
from harbatch.storage.ledger import VIDEOS, Ledger
from harbatch.storage.runs import running
from harbatch.storage.sources import Source, find_videos
from harbatch.video.opening import check_decoder, open_video

RANGE_FRAMES = 3000  # a few minutes' work for one core, even in a crowd
RAY_ABOVE_FRAMES = 1800  # for a lone video; starting Ray would be much of its time
_PATHS_CHECKED = 50  # of the videos, on each node of a cluster


def fixed_settings(settings: ExtractSettings) -> dict[str, Any]:
    """Those that decide the rows."""
    pack = open_pack(settings.models)
    fixed = settings.model_dump(include={"models", "exact", "fps", "skeleton"})
    return {
        **fixed,
        "models": pack.name,
        "detect_size": settings.detect_size or pack.detect_size_px,
    }


def extract(settings: ExtractSettings) -> VideoSummary:
    pack = open_pack(settings.models)
    check_runs_on(pack, settings.device)
    check_device(settings)
    check_decoder(settings.decoder)
    try:
        sources = find_videos(settings.sources)
    except OSError as error:
        raise UsageError(f"The sources cannot be listed: {error}") from None
    only = sources[0] if len(sources) == 1 else None

    schema = tables.keypoints(SKELETONS[settings.skeleton])
    writes = (KEYPOINTS, VIDEOS, PIECES, forgotten.NAME)
    with running(settings.out, "extract", settings, fixed_settings(settings), writes) as run:
        weights = {file.title: file.sha256 for file in pack.files}
        ledger, saved = Ledger(run.folder, {KEYPOINTS: schema}), find_parts(run.folder)
        is_changed = set(run.earlier.get("weights", weights).values()) != set(weights.values())
        if is_changed and (ledger.shards or saved):
            raise UsageError(
                f"--models {pack.name} has other weights than those that {run.folder.uri} was "
                "made with. Use the same ones, or another --out."
            )
        erased = forgotten.read(run.folder)
        ledger.remove([entry["video_id"] for entry in erased])  # finishes an interrupted `forget`
        plan = make_plan(sources, ledger, erased)
        del sources
        if not plan.videos and not saved and run.earlier.get("state") == "finished":
            return summarise(run.folder.uri, ledger.videos)

        if plan.videos:
            pack.fetch()
        run.begin(weights=weights)
        run.record["used"] = run.earlier.get("used", [])
        committer = Committer(
            run.folder, ledger, schema, settings.videos_per_shard, plan.failed_before
        )
        with closing(committer):
            committer.expect(saved)
            meter = Meter(run, len(plan.videos), committer.add)
            schedule = Schedule(
                plan.videos, plan.failed_before, saved, meter.deliver, committer.discard
            )
            if schedule.has_work:
                resolved = settings.model_copy(update={"out": run.folder.uri})
                _work(resolved, schedule, committer, meter, pack, only)
            committer.finish()
        summary = summarise(run.folder.uri, ledger.videos, meter.advance.frames, run.seconds)
        run.record |= {"progress": meter.figures(1), "counts": summary.counts}
        return summary


def _is_brief(video: Source) -> bool:
    try:
        with video.open() as file, open_video(file) as reader:
            return 0 < reader.header_duration_s * reader.header_fps <= RAY_ABOVE_FRAMES
    except (VideoError, OSError):
        return False


def _make_worker(
    settings: ExtractSettings, pack: Pack, range_frames: int, device: str, threads: int
) -> Worker:
    from harbatch.stages.extract.worker import Extractor  # the driver needs no networks

    return Extractor(settings, pack, range_frames, device, threads)


def _work(
    settings: ExtractSettings,
    schedule: Schedule,
    committer: Committer,
    meter: Meter,
    pack: Pack,
    only: Source | None,
) -> None:
    make = partial(_make_worker, settings, pack, RANGE_FRAMES)
    needs = Needs(schedule.sample(_PATHS_CHECKED), [settings.out], pack.files)
    is_small = only is not None and settings.decoder == "pyav" and _is_brief(only)
    with open_pool(settings, needs, can_use_gpu=pack.runs_on_cuda, is_small=is_small) as pool:

        def next_task() -> list[Job] | None:
            meter.run.record["workers"] = pool.size
            return schedule.next_task(pool.size, settings.videos_per_shard)

        meter.export = pool.export
        with pool.events(make, next_task, settings.stall_timeout) as events:
            supervise(events, schedule, committer, meter)


def supervise(
    events: Iterable[tuple[Any, Any]], schedule: Schedule, committer: Committer, meter: Meter
) -> None:
    with progress.bar("extract") as show:
        for task, event in events:
            match event:
                case Using():
                    meter.note(event)
                case Advance():
                    meter.advance += event
                    meter.report(show, schedule.total_bytes)
                case Cut():
                    schedule.on_cut(event)
                case Saved(parts):
                    committer.expect(parts)
                    schedule.on_saved(task, parts)
                case Finished():
                    schedule.on_finished(task)
                case Lost(reason, is_blameless):
                    schedule.on_lost(task, reason, is_blameless)
            committer.check()
            try:
                schedule.check_health()
            except HarbatchError:
                committer.finish()  # recorded as failed, these few go last in the next run
                raise
