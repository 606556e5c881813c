"""Labels keypoints shard by shard, extracting them first if it is given videos."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from harbatch import progress, tables
from harbatch.cluster.events import Needs, Worker
from harbatch.cluster.pool import check_device, open_pool
from harbatch.errors import UsageError
from harbatch.pose.packs import NAMES
from harbatch.settings import ExtractSettings, LabelSettings, Reading
from harbatch.skeleton import Skeleton
from harbatch.stages.extract.driver import extract
from harbatch.stages.extraction import Extraction, Video
from harbatch.stages.label import decoding
from harbatch.stages.outputs import EXTRACT, SEGMENTS, WINDOWS
from harbatch.stages.stored_model import TRAINED_ON, WEIGHTS, StoredModel
from harbatch.stages.summary import VideoSummary, summarise
from harbatch.storage import forgotten
from harbatch.storage.folder import Folder, open_parquet, row_groups
from harbatch.storage.ledger import VIDEOS, Ledger, all_videos, is_in
from harbatch.storage.runs import digest, find_run, running

RAY_ABOVE_ROWS = 1_500_000  # below this, starting Ray takes longer than it saves


def label(settings: LabelSettings) -> VideoSummary:
    check_device(settings)
    model = StoredModel.read(settings.model)
    limits = decoding.thresholds(model.spec, settings.threshold or [])
    given = [uri for uri in settings.sources if is_extraction(uri)]
    if given and len(settings.sources) > 1:
        raise UsageError(f"{given[0]} is an output of `extract`, so it must be the only source.")
    writes = (SEGMENTS, WINDOWS, VIDEOS, TRAINED_ON, forgotten.NAME)
    with running(settings.out, "label", settings, {}, writes) as run:
        folder = run.folder
        extracted = None if given else extract(_extract_settings(settings, model, folder / EXTRACT))
        extraction = Extraction.open(given[0] if given else folder / EXTRACT)
        if extraction.settings["models"] != model.spec.pack:
            progress.log.warning(
                "Note: these keypoints are from %s, and the model learnt from %s.",
                *(extraction.settings["models"], model.spec.pack),
            )
        model.spec.check_skeleton(extraction.skeleton, extraction.folder.uri)
        inputs = digest([model.spec, model.sha256, sorted(extraction.settings.items())])
        schemas = {SEGMENTS: tables.SEGMENTS, WINDOWS: tables.windows(model.spec.classes)}
        ledger = Ledger(folder, schemas)
        if run.earlier.get("inputs") != inputs:
            ledger.clear()  # the labels of another model, or of other keypoints
        tasks = _plan(extraction, ledger, folder)
        is_decoded = run.earlier.get("decoded_with") == limits
        source = extraction.folder.uri if given else None
        is_same = is_decoded and run.is_up_to_date(inputs) and run.earlier["keypoints"] == source
        if tasks or not is_same:
            run.begin(
                inputs=inputs,
                weights={WEIGHTS: model.sha256},
                keypoints=source,
                thresholds=limits,
                decoded_with=limits if is_decoded else None,
            )
            folder.write_json(TRAINED_ON, Folder(settings.model).read_json(TRAINED_ON) or [])
            if not is_decoded:
                for shard in list(ledger.shards.values()):
                    stored = row_groups(folder / f"{WINDOWS}/{shard.name}")
                    _commit(
                        ledger,
                        shard.videos,
                        pa.concat_tables([schemas[WINDOWS].empty_table(), *stored]),
                        limits,
                    )
                run.save(decoded_with=limits)
            used = _work(
                settings, model, extraction, partial(_commit, ledger, limits=limits), tasks
            )
            run.record["used"] = used or run.earlier.get("used", [])

        summary = summarise(folder.uri, ledger.videos)
        summary.counts["segments"] = 0
        for name in ledger.shards:
            with open_parquet(folder / f"{SEGMENTS}/{name}") as parquet:
                summary.counts["segments"] += parquet.metadata.num_rows
        if run.record:
            run.record["counts"] = summary.counts
        return replace(
            summary, new_frames=extracted.new_frames if extracted else 0, seconds=run.seconds
        )


def is_extraction(uri: str) -> bool:
    try:
        run = find_run(Folder(uri))
    except (OSError, UsageError):  # somebody else's run.json, or a source that listing will explain
        return False
    return run is not None and run["stage"] == "extract"


def _extract_settings(settings: LabelSettings, model: StoredModel, out: str) -> ExtractSettings:
    pack = settings.models or model.spec.pack
    if pack not in NAMES and not re.search(r"[/\\]", pack) and not settings.models:
        raise UsageError(
            f"The model learnt from keypoints of {pack}, which harbatch cannot extract. Label "
            "imported keypoints, or accept another pack's with --models rtm-s."
        )
    return ExtractSettings.checked(
        **settings.model_dump(include={"sources", *Reading.model_fields}),
        **model.spec.extraction,
        models=pack,
        skeleton=model.spec.skeleton,
        out=out,
    )


def _plan(extraction: Extraction, ledger: Ledger, folder: Folder) -> list[list[Video]]:
    """The videos to label, by shard. Drops the labels of videos that were forgotten or moved."""
    labelled, extracted = ledger.videos, all_videos(extraction.shards)
    erased = [
        entry["video_id"]
        for place in (folder, extraction.folder)
        for entry in forgotten.read(place)
    ]
    absent = labelled.filter(pc.invert(is_in(labelled, extracted["video_id"].to_pylist())))
    moved = absent.filter(
        pc.is_in(absent["fingerprint"], extracted["fingerprint"].combine_chunks())
    )
    ledger.remove(erased + moved["video_id"].to_pylist())

    def versions(videos: pa.Table) -> set[tuple]:
        names = ("video_id", "stamp", "speed", "status", "error", "poses")
        return set(zip(*(videos[name].to_pylist() for name in names), strict=True))

    stale = {version[0] for version in versions(extracted) - versions(labelled)} - set(erased)
    tasks = (
        [v for v in extraction.videos(shard) if v.video_id in stale] for shard in extraction.shards
    )
    return [task for task in tasks if task]


def _commit(ledger: Ledger, videos: pa.Table, windows: pa.Table, limits: dict[str, float]) -> None:
    rows = {SEGMENTS: [decoding.to_segments(windows, videos, limits)], WINDOWS: [windows]}
    ledger.commit(videos["video_id"].to_pylist(), rows, lambda: videos)


def _make_worker(model: StoredModel, skeleton: Skeleton, device: str, threads: int) -> Worker:
    from harbatch.stages.label.worker import Labeller  # only workers need torch

    return Labeller(model, skeleton, device, threads)


def _work(
    settings: LabelSettings,
    model: StoredModel,
    extraction: Extraction,
    commit: Callable[[pa.Table, pa.Table], None],
    tasks: list[list[Video]],
) -> list[dict[str, str]]:
    if not tasks:
        return []
    ids = {task[0].shard_uri: [video.video_id for video in task] for task in tasks}
    videos = all_videos(extraction.shards)
    rows = pc.sum(
        videos.filter(is_in(videos, [n for task in ids.values() for n in task]))["poses"]
    ).as_py()
    is_small = len(tasks) < 2 or rows < RAY_ABOVE_ROWS
    shards = {extraction.shard_uri(shard): shard for shard in extraction.shards}
    make = partial(_make_worker, model, extraction.skeleton)
    needs = Needs(reads=[extraction.folder.uri])
    with (
        open_pool(settings, needs, can_use_gpu=True, is_small=is_small) as pool,
        progress.bar("label") as show,
    ):
        for done, (uri, windows) in enumerate(pool.finish(make, tasks, settings.stall_timeout), 1):
            commit(shards[uri].videos.filter(is_in(shards[uri].videos, ids[uri])), windows)
            show(min(1, done / len(tasks)), f"{done:,} of {len(tasks):,} shards")
    return [{"device": pool.device, "precision": "fp32"}]
