"""A dataset's clips for torch's `DataLoader`."""

import os

import torch
from torch.utils.data import Dataset

from harbatch.stages.datasets import read_clips


class ClipDataset(Dataset[tuple[torch.Tensor, int]]):
    """Items are raw keypoints (frames, joints, 3) and a label id. `clips` has the other columns."""

    def __init__(self, dataset: str | os.PathLike[str], split: str | None = None) -> None:
        self.clips = read_clips(os.fspath(dataset), split)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.tensor(self.clips.keypoints[index]), int(self.clips.label_id[index])
