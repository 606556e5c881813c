"""The `keypoints` table as arrays, and back."""

import dataclasses
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harbatch import tables
from harbatch.storage.folder import row_groups
from harbatch.tracking.people import People

KEYPOINTS = "keypoints"


def to_table(people: People, video_id: str, schema: pa.Schema) -> pa.Table:
    return tables.from_columns(schema, {"video_id": video_id, **vars(people)})


def to_people(table: pa.Table) -> People:
    return People(*(tables.to_numpy(table[field.name]) for field in dataclasses.fields(People)))


def stretches(uri: str, wanted: Collection[str]) -> Iterator[tuple[str, People]]:
    """A shard's rows, video by video in frame order. A long video comes in several stretches."""
    for table in row_groups(uri):
        runs = pc.run_end_encode(table["video_id"].combine_chunks())
        ends = runs.run_ends.to_numpy()
        people = to_people(table)
        for video_id, start, end in zip(
            runs.values.to_pylist(), np.r_[0, ends], ends, strict=False
        ):
            if video_id in wanted:
                yield video_id, people[start:end]
