"""A dataset's clips as arrays: what `read_clips` returns, and what formats exchange."""

from dataclasses import dataclass

import numpy as np

from harbatch.skeleton import Skeleton


@dataclass(frozen=True)
class ClipArrays:
    """Each array has a row for each clip, and is the column of the same name."""

    skeleton: Skeleton
    classes: list[str]
    keypoints: np.ndarray  # (clips, frames, joints, 3)
    length: np.ndarray
    label_id: np.ndarray
    label: np.ndarray
    split: np.ndarray
    sample_id: np.ndarray
    subject: np.ndarray
    video_id: np.ndarray
    track_id: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    width: np.ndarray
    height: np.ndarray

    @classmethod
    def joined(cls, parts: list["ClipArrays"]) -> "ClipArrays":
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(parts[0].skeleton, parts[0].classes, **columns)

    def __len__(self) -> int:
        return len(self.keypoints)

    def __getitem__(self, rows: np.ndarray) -> "ClipArrays":
        columns = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return ClipArrays(self.skeleton, self.classes, **columns)
