"""Outputs of `build`, as arrays."""

import dataclasses
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harbatch import tables
from harbatch.action.spec import ModelSpec
from harbatch.errors import UsageError
from harbatch.formats.clips import ClipArrays
from harbatch.skeleton import COCO17, SKELETONS, Skeleton, convert
from harbatch.stages.build.annotations import name_key
from harbatch.stages.build.card import SPLITS, Card
from harbatch.storage.folder import Folder, open_parquet, row_groups

FLOAT64_KEYPOINTS = "keypoints_float64"  # a column of imports whose arrays had that precision
_RATE_TOLERANCE = 0.05  # so that 29.97 and 30, or 24 and 25, go together


class Group(NamedTuple):
    """A Parquet row group, which is the unit of reading."""

    uri: str
    number: int


@dataclass(frozen=True)
class Datasets:
    """Several datasets as one. Classes are united by name, and clips are given in `skeleton`."""

    cards: list[Card]
    skeleton: Skeleton
    classes: list[str]

    @classmethod
    def open(cls, uris: Iterable[str]) -> "Datasets":
        cards = list({card.out: card for card in map(Card.read, map(Folder, uris))}.values())
        skeletons = {SKELETONS[card.skeleton] for card in cards}
        return cls(cards, skeletons.pop() if len(skeletons) == 1 else COCO17, []).named_like([])

    def named_like(self, classes: Sequence[str]) -> "Datasets":
        """With these classes first, and in their spelling."""
        names: dict[str, str] = {}
        for name in [*classes, *(name for card in self.cards for name in card.classes)]:
            names.setdefault(name_key(name), name)
        return replace(self, classes=list(names.values()))

    def check_fits(self, spec: ModelSpec) -> None:
        for card in self.cards:
            spec.check_skeleton(SKELETONS[card.skeleton], card.out)
            if card.length != spec.length or abs(card.fps / spec.fps - 1) > _RATE_TOLERANCE:
                raise UsageError(
                    f"{card.out} has clips of {card.length} frames at {card.fps:g} a "
                    "second, but the "
                    f"model takes {spec.length} at {spec.fps:g}. Build it with that "
                    "--length and --fps."
                )

    @property
    def people_may_overlap(self) -> bool:
        splits: dict[str, set[str]] = defaultdict(set)
        for card in self.cards:
            for subject, counts in card.by_subject.items():
                splits[name_key(subject)] |= set(counts)
        return any(card.people_may_overlap for card in self.cards) or any(
            len(s) > 1 for s in splits.values()
        )

    def count(self, split: str) -> int:
        return sum(card.count(split) for card in self.cards)

    def size(self, split: str) -> int:
        """In bytes of keypoints."""
        return self.count(split) * self.cards[0].length * len(self.skeleton.joints) * 3 * 4

    def class_counts(self, split: str) -> np.ndarray:
        counts, ids = np.zeros(len(self.classes), np.int64), self._label_ids()
        for card in self.cards:
            for name, splits in card.by_class.items():
                counts[ids[name]] += splits.get(split, 0)
        return counts

    def groups(self, among: tuple[str, Container[str]] | None = None) -> Iterator[Group]:
        """All of them, or those in which a column has one of some values."""
        for uri in (Folder(card.out) / name for card in self.cards for name in card.files):
            with open_parquet(uri) as parquet:
                for n in range(parquet.num_row_groups):
                    if among:
                        values = parquet.read_row_group(n, [among[0]])[0].unique().to_pylist()
                        if not any(value in among[1] for value in values):
                            continue
                    yield Group(uri, n)

    def people(self, splits: Sequence[str]) -> set[str]:
        """The subjects of these splits, and the videos of clips that have none."""
        return {
            row["subject"] or row["video_id"]
            for card in self.cards
            for name in card.files
            for table in row_groups(Folder(card.out) / name, ["subject", "video_id", "split"])
            for row in table.to_pylist()
            if row["split"] in splits
        }

    def stream(self, split: str) -> Iterator[ClipArrays]:
        return (self.read([split], [group]) for group in self.groups(("split", [split])))

    def read(
        self,
        splits: Sequence[str] = SPLITS,
        groups: Sequence[Group] | None = None,
        as_imported: bool = False,
    ) -> ClipArrays:
        empty = tables.clips(self.skeleton, self.cards[0].length).empty_table()
        names = [f.name for f in dataclasses.fields(ClipArrays) if f.name in empty.column_names]
        parts = {name: [tables.to_numpy(empty[name])] for name in names}
        for uri, members in groupby(
            self.groups() if groups is None else groups, lambda group: group.uri
        ):
            with open_parquet(uri) as parquet:
                for group in members:
                    table = parquet.read_row_group(group.number)
                    table = table.filter(pc.is_in(table["split"], pa.array(splits)))
                    columns = {name: tables.to_numpy(table[name]) for name in names}
                    joints = columns["keypoints"]
                    if as_imported and FLOAT64_KEYPOINTS in table.column_names:
                        joints = tables.to_numpy(table[FLOAT64_KEYPOINTS]).reshape(joints.shape)
                    columns["keypoints"] = convert(
                        joints, tables.skeleton_of(table.schema), self.skeleton
                    )
                    for name in names:
                        parts[name].append(columns[name])
        columns, ids = {name: np.concatenate(parts.pop(name)) for name in names}, self._label_ids()
        columns["label_id"] = np.array([ids[name] for name in columns["label"]], np.int64)
        columns["label"] = np.array(self.classes, object)[columns["label_id"]]
        return ClipArrays(self.skeleton, self.classes, **columns)

    def _label_ids(self) -> dict[str, int]:
        ids = {name_key(name): n for n, name in enumerate(self.classes)}
        return {name: ids[name_key(name)] for card in self.cards for name in card.classes}


def read_clips(uri: str, split: str | None) -> ClipArrays:
    if split not in (None, *SPLITS):
        raise UsageError(f"The split is {split!r}; expected {', '.join(SPLITS)} or None.")
    return Datasets.open([uri]).read([split] if split else SPLITS)


def continues(clips: ClipArrays) -> np.ndarray:
    """For each clip, whether it carries on the same person's action from the clip before."""
    same = np.isclose(clips.start_s[1:], clips.end_s[:-1], 0, 1e-4)
    for values in (clips.video_id, clips.track_id, clips.label_id):
        same &= values[1:] == values[:-1]
    return np.r_[False, same][: len(clips)]
