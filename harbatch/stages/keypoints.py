"""The `keypoints` table as arrays, and back."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.storage.folder import row_groups
from harbatch.tracking.people import People


def to_table(people: People, video_id: str, schema: pa.Schema) -> pa.Table:
    return tables.from_columns(schema, {"video_id": video_id, **vars(people)})


def to_people(table: pa.Table) -> People:
    columns = {name: tables.to_numpy(table[name]) for name in table.column_names[1:]}
    return People(**{"keypoints": np.zeros((len(table), 0, 3), np.float32), **columns})


def stretches(
    uri: str, wanted: Collection[str], with_joints: bool = True
) -> Iterator[tuple[str, People]]:
    """A shard's rows, video by video in frame order. A long video comes in several stretches."""
    if not uri:
        raise UsageError("The keypoints that these labels were made from are needed, but are gone.")
    names = ["video_id", *(field.name for field in dataclasses.fields(People))]
    columns = [name for name in names if with_joints or name != "keypoints"]
    for table in row_groups(uri, columns, holding=wanted):
        runs = pc.run_end_encode(table["video_id"].combine_chunks())
        ends = runs.run_ends.to_numpy()
        people = to_people(table)
        for video_id, start, end in zip(
            runs.values.to_pylist(), np.r_[0, ends], ends, strict=False
        ):
            if video_id in wanted:
                yield video_id, people[start:end]


def covering(
    parts: Iterable[People], spans_s: Sequence[tuple[float, float]]
) -> Iterator[tuple[int, People]]:
    """Each span's index and its rows of one video, holding only what later spans still need."""
    order = sorted(range(len(spans_s)), key=lambda n: (spans_s[n], n), reverse=True)
    held: People | None = None
    for part in itertools.chain(parts, [None]):
        if part is not None:
            held = part if held is None else People.joined([held, part])
        if held is None:
            return
        while order and (part is None or spans_s[order[-1]][1] < part.time_s[-1]):
            first, end = np.searchsorted(held.time_s, spans_s[order[-1]])
            yield order.pop(), held[first:end]
        if not order:
            return
        held = held[np.searchsorted(held.time_s, spans_s[order[-1]][0]) :]


def spans_in(
    uri: str, spans_s: Mapping[str, Sequence[tuple[float, float]]], with_joints: bool = True
) -> Iterator[tuple[str, int, People]]:
    """The rows of time spans in a shard, which are given by video. An empty video gives none."""
    found = stretches(uri, spans_s, with_joints)
    for video_id, parts in itertools.groupby(found, lambda part: part[0]):
        for index, people in covering((people for _, people in parts), spans_s[video_id]):
            yield video_id, index, people


class InOrder:
    """One video's rows, for times or frames that are asked for in order."""

    def __init__(self, parts: Iterator[People], joints: int) -> None:
        self._parts, self._held = parts, People.empty(joints)

    def between(self, column: str, low: float, high: float) -> People:
        """The rows of the last frame whose `frame` or `time_s` is from `low` up to `high`."""
        while not (len(self._held) and getattr(self._held, column)[-1] >= high):
            if (part := next(self._parts, None)) is None:
                break
            self._held = People.joined([self._held[getattr(self._held, column) >= low], part])
        found = self._held[slice(*np.searchsorted(getattr(self._held, column), [low, high]))]
        return found[found.frame == found.frame.max(initial=0)]
