"""Tracked people as columns: the result of extraction, and the input of everything after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class People:
    """One row for each person in each frame of one video."""

    frame: np.ndarray
    time_s: np.ndarray
    track_id: np.ndarray
    box: np.ndarray  # (rows, 4)
    score: np.ndarray
    keypoints: np.ndarray  # (rows, joints, 3)
    interpolated: np.ndarray

    def __post_init__(self) -> None:
        shapes = {name: column.shape for name, column in vars(self).items()}
        rows = len(self.frame)
        if (
            any(shape[0] != rows for shape in shapes.values())
            or self.box.shape[1:] != (4,)
            or self.keypoints.shape[2:] != (3,)
        ):
            raise ValueError(f"Expected {rows} rows, 4 to a box and 3 to a joint; got {shapes}.")

    @classmethod
    def empty(cls, joints: int) -> "People":
        return cls(
            frame=np.zeros(0, np.int32),
            time_s=np.zeros(0),
            track_id=np.zeros(0, np.int32),
            box=np.zeros((0, 4), np.float32),
            score=np.zeros(0, np.float32),
            keypoints=np.zeros((0, joints, 3), np.float32),
            interpolated=np.zeros(0, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["People"]) -> "People":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: np.ndarray | slice) -> "People":
        return People(*(column[rows] for column in vars(self).values()))

    def by_track(self) -> dict[int, "People"]:
        order = np.argsort(self.track_id, kind="stable")
        ids, starts = np.unique(self.track_id[order], return_index=True)
        groups = np.split(order, starts[1:])
        return {int(track): self[rows] for track, rows in zip(ids, groups, strict=False)}
