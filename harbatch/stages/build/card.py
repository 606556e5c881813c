"""The dataset card: what a dataset holds and what was left out, for programs and for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from harbatch.errors import UsageError
from harbatch.skeleton import SKELETONS
from harbatch.storage.folder import Folder
from harbatch.storage.runs import read_run

CLIPS, CARD_JSON, CARD_TEXT, LEFT_OUT = "clips", "dataset.json", "card.md", "left_out.csv"
SPLIT_VIDEOS = "videos.json"  # for each split, its videos' ids and fingerprints
FILES = (SPLIT_VIDEOS, CLIPS, CARD_JSON, CARD_TEXT, LEFT_OUT)
SPLITS = ("train", "val", "test")
PEOPLE_MAY_OVERLAP = "The same people may be in several splits, so scores may be too high."


_CLIP_FILE = re.compile(r"part-[0-9a-f]{12}-\d{5,}\.parquet")


def clip_file(inputs: str, number: int) -> str:
    """Named after what it was made from, so that a new version never overwrites an old one."""
    return f"{CLIPS}/part-{inputs[:12]}-{number:05}.parquet"


@dataclass(frozen=True)
class Card:
    out: str
    classes: list[str]
    skeleton: str
    fps: float
    length: int
    extraction: list[dict[str, Any]]  # the settings that made its keypoints, for each source
    files: list[str]
    by_class: dict[str, dict[str, int]]  # clips in each split
    by_subject: dict[str, dict[str, int]]
    joint_coverage: dict[str, float]
    people_may_overlap: bool
    source: str = "build"
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Folder) -> "Card":
        if read_run(folder, "build")["state"] != "finished":
            raise UsageError(f"The dataset {folder.uri} is not finished; run its command again.")
        return cls(**{**folder.read_json(CARD_JSON), "out": folder.uri})

    @classmethod
    def counted(
        cls, clips: Iterable[tuple[str, str | None, str, int]], coverage: np.ndarray, **facts: Any
    ) -> "Card":
        """`clips` are a label, a subject, a split and how many clips have them."""
        by_class = {name: Counter[str]() for name in facts["classes"]}
        by_subject: dict[str, Counter[str]] = defaultdict(Counter)
        for label, subject, split, count in clips:
            by_class[label][split] += count
            by_subject[subject or ""][split] += count
        used = {split for row in by_class.values() for split in row}
        unknown = by_subject.pop("", None) and len(used) > 1
        joints = SKELETONS[facts["skeleton"]].joints
        return cls(
            by_class={name: dict(row) for name, row in by_class.items()},
            by_subject={name: dict(row) for name, row in sorted(by_subject.items())},
            joint_coverage=dict(zip(joints, coverage.round(4).tolist(), strict=True)),
            people_may_overlap=bool(unknown) or any(len(row) > 1 for row in by_subject.values()),
            **facts,
        )

    def write(self, folder: Folder) -> None:
        """The last step of a build. It also removes the clips of the version before."""
        ours = (f"{CLIPS}/{name}" for name in folder.list(CLIPS) if _CLIP_FILE.fullmatch(name))
        folder.delete(*set(ours) - set(self.files))
        folder.write_bytes(CARD_TEXT, self._markdown().encode())
        folder.write_json(CARD_JSON, {k: v for k, v in asdict(self).items() if k != "out"})

    def count(self, split: str) -> int:
        return sum(splits.get(split, 0) for splits in self.by_class.values())

    def __str__(self) -> str:
        dropped = [f"  Dropped {count:,}: {reason}" for reason, count in self.dropped.items()]
        notes = [f"  Note: {note}" for note in self._notes]
        return "\n".join(
            [*self._headline, *dropped, *notes, f"Dataset: {self.out} (see {CARD_TEXT})"]
        )

    @property
    def _notes(self) -> list[str]:
        return self.notes + [PEOPLE_MAY_OVERLAP] * self.people_may_overlap

    @property
    def _headline(self) -> list[str]:
        splits = ", ".join(f"{self.count(split):,} {split}" for split in SPLITS)
        rate = f" at {self.fps:g} a second, which is {self.length / self.fps:.2f} s"
        return [
            f"Clips: {sum(map(self.count, SPLITS)):,} ({splits}) in {len(self.classes)} classes",
            f"Each clip: {self.length} frames{rate}, {self.skeleton}",
        ]

    def _markdown(self) -> str:
        def by_split(counts: dict[str, dict[str, int]]) -> list[list[object]]:
            return [[name, *(row.get(s, 0) for s in SPLITS)] for name, row in counts.items()]

        coverage = [[name, f"{share:.0%}"] for name, share in self.joint_coverage.items()]
        lines = [
            "# Dataset card",
            "",
            *(f"- {_text(line)}" for line in self._headline + self._notes),
        ]
        lines += _table("Classes", ["Class", *SPLITS], by_split(self.by_class))
        lines += _table("Subjects", ["Subject", *SPLITS], by_split(self.by_subject))
        lines += _table("Joint coverage", ["Joint", "Frames that have it"], coverage)
        lines += _table("Dropped", ["Reason", "Count"], list(self.dropped.items()))
        if self.dropped:
            lines += ["", f"`{LEFT_OUT}` lists the label rows among these."]
        return "\n".join(lines) + "\n"


def _table(title: str, header: Sequence[str], rows: Sequence[Iterable[object]]) -> list[str]:
    body = ["| " + " | ".join(_text(str(cell)) for cell in row) + " |" for row in [header, *rows]]
    return ["", f"## {title}", "", body[0], "|---" * len(header) + "|", *body[1:]] if rows else []


def _text(value: str) -> str:
    """Users' names stay text when the card is rendered."""
    return re.sub(r"[\\`*<>\[\]|&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(value.split()))
