"""The report of an extraction: coverage, people, speed and failures."""

import numpy as np
import pyarrow as pa

from harbatch.progress import clock
from harbatch.stages import keypoints
from harbatch.stages.extraction import Extraction
from harbatch.stages.summary import summarise
from harbatch.storage.ledger import all_videos
from harbatch.storage.runs import read_run
from harbatch.views import parts
from harbatch.views.parts import Section

SAMPLE_SHARDS = 8
_TRACK_BINS = {"nobody": 0, "1": 1, "2": 2, "3 to 5": 3, "6 to 20": 6, "over 20": 21}


def sections(uri: str) -> list[Section]:
    extraction = Extraction.open(uri)
    videos, run = all_videos(extraction.shards), read_run(extraction.folder)
    counts = summarise(uri, videos).counts
    values = {"videos": f"{counts['videos']:,}", "of video": clock(counts["duration_s"])}
    values |= {"tracks": f"{counts['tracks']:,}", "poses": f"{counts['poses']:,}"}
    if rates := run.get("progress"):
        values["frames a second"] = f"{rates['frames_per_second']:,.0f}"
        values["video-hours an hour"] = f"{rates['video_hours_per_hour']:g}"
    notes = [
        f"{extraction.settings['models']} on {u['device']}, {u['precision']}."
        for u in run.get("used", [])
    ]
    notes += ["This run is not finished."] * (not extraction.is_finished)

    tracks = videos["tracks"].to_numpy()[videos["status"].to_numpy() != "failed"]
    binned = np.histogram(tracks, [*_TRACK_BINS.values(), np.inf])[0].tolist()
    statuses = ((name, [counts[name]], f"{counts[name]:,}") for name in ("ok", "partial", "failed"))
    return [
        parts.figures(values, notes),
        parts.bars("Videos by status", statuses),
        *failures(uri, videos),
        parts.bars(
            "Videos by number of tracks",
            ((k, [n], f"{n:,}") for k, n in zip(_TRACK_BINS, binned, strict=True)),
        ),
        _coverage(extraction, int(counts["poses"])),
    ]


def failures(uri: str, videos: pa.Table) -> list[Section]:
    rows = [(p.videos, p.status, p.cause, p.example) for p in summarise(uri, videos).problems]
    return (
        [parts.table("Failures by cause", ["videos", "status", "cause", "such as"], rows)]
        if rows
        else []
    )


def _coverage(extraction: Extraction, poses: int) -> Section:
    """From the first rows of a few shards spread over the run."""
    joints = extraction.skeleton.joints
    present, rows, step = np.zeros(len(joints)), 0, -(-len(extraction.shards) // SAMPLE_SHARDS)
    for shard in extraction.shards[:: step or 1]:
        wanted, enough = set(shard.videos["video_id"].to_pylist()), rows + 60_000
        for _, people in keypoints.stretches(extraction.shard_uri(shard), wanted):
            present += (people.keypoints[..., 2] > 0).sum(0)
            if (rows := rows + len(people)) > enough:
                break
    shares = (present / max(rows, 1)).tolist()
    section = parts.bars(
        "Poses that have each joint",
        ((j, [s], f"{s:.0%}") for j, s in zip(joints, shares, strict=True)),
    )
    return section | {"note": parts.sampled(rows, poses, "poses")}
