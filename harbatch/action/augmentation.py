"""Training clips, cut afresh each time and varied as cameras and people vary."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harbatch.skeleton import Skeleton

SPEED_RANGE = 0.2  # log ratios, either way
STRETCH_RANGE = 0.12
TURN_RADIANS = 0.12
NOISE = 0.01  # of the body's spread
LATE_START = 0.25  # at most, of a lone clip
SHORTENED = 0.05  # as a brief track is
JOINT_DROP = 0.02
LEGS_DROP = 0.05  # as in footage from the waist up
_LEGS = ("hip", "knee", "ankle", "toe", "heel")


@dataclass
class Clips:
    """Clips' real frames end to end. Those that continue one another form a *sequence*."""

    frames: Tensor  # (frames, joints, 3)
    starts: Tensor  # for each clip
    bounds: Tensor  # (clips, 2): the first and last frame of its sequence
    labels: Tensor
    lengths: Tensor
    length: int  # with padding
    chances: Tensor | None = None  # of being drawn, summed up to each clip; a recipe sets them

    @classmethod
    def of(
        cls,
        keypoints: np.ndarray,
        lengths: np.ndarray,
        labels: np.ndarray,
        continues: np.ndarray,
        device: str,
    ) -> "Clips":
        """`continues` is true of each clip that starts where the one before it ends."""
        ends = np.cumsum(lengths, dtype=np.int64)
        starts, sequence = ends - lengths, np.cumsum(~continues) - 1
        bounds = np.column_stack([starts[~continues], ends[np.r_[~continues[1:], True]] - 1])
        frames = keypoints[np.arange(keypoints.shape[1]) < lengths[:, None]]
        arrays = (frames, starts, bounds[sequence], labels.astype(np.int64), lengths)
        return cls(*(torch.from_numpy(a).to(device) for a in arrays), keypoints.shape[1])  # type: ignore[call-arg, arg-type]

    def stored(self, chosen: Tensor) -> Tensor:
        """The clips as the dataset has them."""
        offsets = torch.arange(self.length, device=chosen.device)
        rows = (self.starts[chosen, None] + offsets).clamp(max=len(self.frames) - 1)
        return self.frames[rows] * (offsets < self.lengths[chosen, None])[..., None, None]

    def recut(self, chosen: Tensor) -> Tensor:
        """Clips near the chosen ones in their sequences, at other speeds."""
        first, last = self.bounds[chosen].unbind(1)
        speed = (_uniform(chosen) * SPEED_RANGE).exp()
        room = (last - first - speed * (self.length - 1)).clamp(min=0)
        start = self.starts[chosen] - first + _uniform(chosen) * self.length / 2
        start = room - (room - start.abs()).abs()  # reflected, so that neither end is favoured
        # A lone clip has no room to move in, so it loses some of its beginning instead.
        is_lone = last - first < 1.1 * self.length
        start = start + is_lone * _uniform(chosen).square() * LATE_START * (last - first)
        offsets = start.clamp(min=0)[:, None] + speed[:, None] * torch.arange(
            self.length, device=chosen.device
        )
        rows = first[:, None] + offsets.long()
        before, after = (self.frames[(rows + n).minimum(last[:, None])] for n in (0, 1))
        in_both = before[..., 2:] * after[..., 2:] > 0
        clips = before + (after - before) * (offsets.frac()[..., None, None] * in_both)
        is_short = torch.rand(len(chosen), device=chosen.device) < SHORTENED
        reach = torch.where(
            is_short, (0.65 + 0.35 * _uniform(chosen)) * self.length * speed, torch.inf
        )
        real = (rows <= last[:, None]) & (offsets - offsets[:, :1] < reach[:, None])
        return clips * real[..., None, None]


def vary(clips: Tensor, skeleton: Skeleton) -> Tensor:
    """Mirror, turn, stretch, blur and hide parts of (batch, frames, joints, 3)."""
    mirrored = _uniform(clips) > 0
    clips = torch.where(mirrored[:, None, None, None], clips[:, :, skeleton.mirrored], clips)
    points, confidence = clips[..., :2], clips[..., 2:]

    turn, stretch = _uniform(clips) * TURN_RADIANS, (_uniform(clips) * STRETCH_RANGE).exp()
    stretch = torch.where(mirrored, -stretch, stretch)
    rows = [stretch * turn.cos(), stretch * turn.sin(), -turn.sin(), turn.cos()]
    points = (points.flatten(1, 2) @ torch.stack(rows, 1).view(-1, 2, 2)).view(points.shape)

    present = (confidence[:, 0] > 0).float()
    count = present.sum(1, keepdim=True).clamp(min=1)
    centred = (points[:, 0] - (points[:, 0] * present).sum(1, keepdim=True) / count) * present
    spread = (centred.square().sum((1, 2)) / count.flatten()).sqrt()
    points = (
        points
        + (torch.rand_like(points) - 0.5) * (spread * NOISE * math.sqrt(12))[:, None, None, None]
    )

    shown = torch.rand_like(confidence[:, :1]) > JOINT_DROP
    legs = [n for n, name in enumerate(skeleton.joints) if name.endswith(_LEGS)]
    shown[:, :, legs] &= torch.rand_like(confidence[:, :1, :1]) > LEGS_DROP
    return torch.cat([points, confidence], -1) * (shown & (confidence > 0))


def _uniform(batch: Tensor) -> Tensor:
    """From -1 to 1, for each item."""
    return torch.rand(len(batch), device=batch.device) * 2 - 1
