"""The report of an output of `label`: time by class, timelines, and segments to review."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harbatch.action import clips
from harbatch.errors import UsageError
from harbatch.pose import boxes
from harbatch.progress import clock
from harbatch.stages import keypoints
from harbatch.stages.build import background
from harbatch.stages.label.decoding import UNKNOWN_NAME
from harbatch.stages.label.labelling import Labels
from harbatch.storage.ledger import all_videos, is_in
from harbatch.tracking.people import People
from harbatch.views import of_extraction, parts
from harbatch.views.parts import Section

MAX_TIMELINES, MAX_LANES, MAX_LANE_SEGMENTS = 100, 12, 200
MAX_REVIEWS, MAX_REVIEW_PEOPLE = 60, 5
REVIEW_S, REVIEW_FPS = 6.0, 15.0


def sections(uri: str) -> list[Section]:
    labels = Labels.open(uri)
    videos, segments = all_videos(labels.shards), labels.segments()
    segments = segments.append_column(
        "seconds", pc.subtract(segments["end_s"], segments["start_s"])
    )
    classes = list(dict.fromkeys([*labels.run["thresholds"], UNKNOWN_NAME]))
    totals = (
        segments.group_by("label").aggregate([("seconds", "sum"), ("seconds", "count")]).to_pylist()
    )
    time = [
        (
            row["label"],
            [row["seconds_sum"]],
            f"{clock(row['seconds_sum'])} ({row['seconds_count']:,})",
        )
        for row in sorted(totals, key=lambda row: -row["seconds_sum"])
    ]
    values = {
        "videos": f"{len(videos):,}",
        "of video": clock(pc.sum(videos["duration_s"], min_count=0).as_py()),
    }
    values |= {
        "tracks": f"{pc.sum(videos['tracks'], min_count=0).as_py():,}",
        "segments": f"{len(segments):,}",
    }
    return [
        parts.figures(values, ["This run is not finished."] * (labels.run["state"] != "finished")),
        parts.bars("Time by class (and segments)", time) | {"classes": classes},
        _timelines(videos, segments, classes),
        _review(labels, segments, classes),
        *of_extraction.failures(uri, videos),
    ]


def _timelines(videos: pa.Table, segments: pa.Table, classes: list[str]) -> Section:
    videos = videos.filter(pc.greater(videos["tracks"], 0)).sort_by("uri")
    chosen = videos.take(
        np.unique(np.linspace(0, len(videos) - 1, MAX_TIMELINES if len(videos) else 0).astype(int))
    )
    segments = segments.filter(is_in(segments, chosen["video_id"].to_pylist()))
    ids, shown, count = {name: n for n, name in enumerate(classes)}, [], 0
    for video in chosen.select(["video_id", "uri", "duration_s"]).to_pylist():
        own = segments.filter(pc.equal(segments["video_id"], video["video_id"]))
        busiest = (
            own.group_by("track_id")
            .aggregate([("seconds", "sum")])
            .sort_by([("seconds_sum", "descending")])
        )
        lanes = {}
        for track in sorted(busiest["track_id"][:MAX_LANES].to_pylist()):
            longest = own.filter(pc.equal(own["track_id"], track)).sort_by(
                [("seconds", "descending")]
            )
            lanes[track] = [
                (
                    round(s["start_s"], 2),
                    round(s["end_s"], 2),
                    ids[s["label"]],
                    round(s["confidence"], 2),
                )
                for s in longest[:MAX_LANE_SEGMENTS].to_pylist()
            ]
            count += len(lanes[track])
        shown.append({"uri": video["uri"], "duration": video["duration_s"], "lanes": lanes})
    notes = [parts.sampled(len(shown), len(videos), "videos with people, evenly spaced")]
    notes.append(
        parts.sampled(count, len(segments), "segments in them, the longest of the busiest people")
    )
    return {
        "kind": "timelines",
        "title": "Timelines",
        "videos": shown,
        "classes": classes,
        "note": " ".join(notes).strip(),
    }


def _review(labels: Labels, segments: pa.Table, classes: list[str]) -> Section:
    """Unknown segments take up to half of the places, and the least confident ones the rest."""
    is_unknown, order = pc.equal(segments["label"], UNKNOWN_NAME), [("confidence", "ascending")]
    unknown = segments.filter(is_unknown).sort_by([("seconds", "descending")])[: MAX_REVIEWS // 2]
    known = segments.filter(pc.invert(is_unknown)).sort_by(order)[: MAX_REVIEWS - len(unknown)]
    rows = pa.concat_tables([unknown, known]).sort_by(order).drop("seconds").to_pylist()
    section = {"kind": "review", "title": "Review the least certain segments", "items": []}
    try:
        extraction = labels.extraction()
    except (UsageError, OSError):
        return section | {"note": "Its keypoints are no longer where they were."}
    waiting, spans_s = defaultdict(list), defaultdict(list)
    for row in rows:
        # Only what the reviewer sees gets their label.
        excess_s = max(0, row["end_s"] - row["start_s"] - REVIEW_S) / 2
        row |= {"start_s": row["start_s"] + excess_s, "end_s": row["end_s"] - excess_s}
        waiting[row["video_id"]].append(row)
        spans_s[row["video_id"]].append((row["start_s"], row["end_s"]))
    for shard in extraction.shards:
        if pc.any(is_in(shard.videos, waiting)).as_py():
            for video_id, n, people in keypoints.spans_in(extraction.shard_uri(shard), spans_s):
                row = waiting[video_id][n]
                if animated := _animated(people, row["track_id"], spans_s[video_id][n]):
                    row |= parts.animation(animated, extraction.skeleton, REVIEW_FPS)
    items = [row for row in rows if "people" in row]
    choices = list(
        dict.fromkeys([*(name for name in classes if name != UNKNOWN_NAME), background.NAME])
    )
    return section | {
        "items": items,
        "classes": choices,
        "note": parts.sampled(len(items), len(segments), "segments"),
    }


def _animated(people: People, track_id: int, span_s: tuple[float, float]) -> dict[int, np.ndarray]:
    """The segment's person and those nearest to them, who may be the right one."""
    if track_id not in (tracks := people.by_track()):
        return {}
    places = {n: boxes.centres(track.box).mean(0) for n, track in tracks.items()}
    nearest = sorted(
        tracks, key=lambda n: (n != track_id, np.linalg.norm(places[n] - places[track_id]))
    )
    steps = np.arange(int(span_s[0] * REVIEW_FPS), int(span_s[1] * REVIEW_FPS) + 1)
    found: dict[int, Any] = {}
    for n in nearest[:MAX_REVIEW_PEOPLE]:
        times_s = tracks[n].time_s
        found[n] = clips.resample(times_s, tracks[n].keypoints, steps, 1 / REVIEW_FPS)
        found[n][
            (steps / REVIEW_FPS < times_s[0] - 0.1) | (steps / REVIEW_FPS > times_s[-1] + 0.1)
        ] = 0
    return found
