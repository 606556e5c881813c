"""Keypoints as one CSV row for each person in each frame, with a column for each number."""

from typing import IO

import pyarrow as pa
import pyarrow.csv

from harbatch.formats.spreadsheet import csv_bytes
from harbatch.skeleton import Skeleton
from harbatch.tracking.people import People


def header(skeleton: Skeleton) -> bytes:
    names = [
        "video_id",
        "uri",
        "frame",
        "time_s",
        "track_id",
        "score",
        "interpolated",
        "x1",
        "y1",
        "x2",
        "y2",
    ]
    names += [f"{joint}_{part}" for joint in skeleton.joints for part in ("x", "y", "confidence")]
    return csv_bytes([names]).rstrip() + b"\n"


def write(file: IO[bytes], video_id: str, uri: str, people: People) -> None:
    """An address begins with a slash, a drive or s3://, so it is never taken for a formula."""
    columns = [pa.repeat(text, len(people)) for text in (video_id, uri)]
    columns += [people.frame, people.time_s, people.track_id, people.score, people.interpolated]
    columns += [*people.box.T, *people.keypoints.reshape(len(people), -1).T]
    table = pa.table(columns, names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
