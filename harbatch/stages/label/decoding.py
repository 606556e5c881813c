"""From the `windows` table to the `segments` table. It needs no model, so thresholds can change."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from harbatch import tables
from harbatch.action.segments import UNKNOWN, Windows, segments_of
from harbatch.action.spec import ModelSpec
from harbatch.errors import UsageError
from harbatch.stages.build.annotations import name_key

UNKNOWN_NAME = "unknown"


def thresholds(spec: ModelSpec, given: Sequence[str]) -> dict[str, float]:
    """For each class, from the model's own and from `CLASS=0.8`, or `0.8` for every class."""
    limits, names = (
        dict.fromkeys(spec.classes, spec.min_confidence),
        {name_key(n): n for n in spec.classes},
    )
    for text in sorted(given, key=lambda text: "=" in text):
        name, _, number = text.rpartition("=")
        try:
            value = float(number.replace(",", "."))
        except ValueError:
            value = -1
        if not 0 <= value <= 1 or (name and name_key(name) not in names):
            raise UsageError(
                f"--threshold is {text!r}; expected CLASS=NUMBER with a number from 0 to 1. "
                f"The classes are {', '.join(spec.classes)}."
            )
        limits |= dict.fromkeys([names[name_key(name)]] if name else spec.classes, value)
    return limits


def to_segments(windows: pa.Table, videos: pa.Table, limits: Mapping[str, float]) -> pa.Table:
    """`windows` are in order of video, track and time."""
    columns = {name: tables.to_numpy(windows[name]) for name in windows.column_names}
    about = {
        row["video_id"]: row for row in videos.select(["video_id", "uri", "duration_s"]).to_pylist()
    }
    ids, tracks, start_s, end_s = (columns[n] for n in ("video_id", "track_id", "start_s", "end_s"))
    breaks = (ids[1:] != ids[:-1]) | (tracks[1:] != tracks[:-1]) | (start_s[1:] > end_s[:-1] + 1e-5)
    edges = np.unique(np.r_[0, np.flatnonzero(breaks) + 1, len(ids)]).tolist()
    names, least, rows = (
        dict(enumerate(limits)) | {UNKNOWN: UNKNOWN_NAME},
        np.array([*limits.values()]),
        [],
    )
    for first, end in itertools.pairwise(edges):
        stretch = {name: column[first:end] for name, column in columns.items()}
        found = segments_of(Windows(*(stretch[name] for name in Windows.__annotations__)), least)
        # The windows' own frames say how time maps to frames, also where the rate varies.
        times = np.r_[stretch["start_s"], stretch["end_s"]]
        frames = np.r_[stretch["start_frame"], stretch["end_frame"] + 1][np.argsort(times)]
        bounds = np.interp(
            [found[0].start_s, *(s.end_s for s in found)], np.sort(times), frames
        ).round()
        video = about[ids[first]]
        rows += [
            {
                "video_id": video["video_id"],
                "uri": video["uri"],
                "track_id": tracks[first],
                "label": names[segment.label],
                "confidence": segment.confidence,
                "start_s": round(segment.start_s, 6),
                "end_s": round(min(segment.end_s, video["duration_s"]), 6),
                "start_frame": int(bounds[n]),
                "end_frame": int(max(bounds[n], bounds[n + 1] - 1)),
            }
            for n, segment in enumerate(found)
        ]
    return pa.Table.from_pylist(rows, tables.SEGMENTS)
