"""From raw keypoints to what the transformer sees. Training and labelling share this."""

import torch
from torch import Tensor, nn

from harbatch.skeleton import COCO17, Skeleton

# Thirteen points: the head, then left and right shoulder, elbow, wrist, hip, knee and ankle.
_POINTS = [COCO17.joints[:5], *((name,) for name in COCO17.joints[5:])]
# Pairs of points, and their usual distance in torso lengths.
_BONES = [(0, 1, 0.55), (1, 7, 1.0), (1, 3, 0.6), (3, 5, 0.5), (7, 9, 0.85), (9, 11, 0.8)]
_BONES += [(a and a + 1, b + 1, length) for a, b, length in _BONES]
_VELOCITY_SCALE = 5.0  # brings a step's movement to about the size of a position


class Features(nn.Module):
    """The pose around the shoulders, the travel, their velocities, and which points are absent.

    Estimators often swap left and right in side views, so each pair of points is also given as its
    middle and its spread, which a swap does not change. There is one scale for a clip, so bending
    does not change it.
    """

    size = 4 * (13 + 12 + 1) + 13  # x, y and their velocities: points, pairs, travel; then absence
    merge: Tensor
    bones: Tensor
    bone_lengths: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        merge = torch.zeros(len(skeleton.joints), len(_POINTS))
        for point, names in enumerate(_POINTS):
            merge[skeleton.indices(*names), point] = 1
        bones = torch.zeros(len(_POINTS), len(_BONES))
        for bone, (a, b, _) in enumerate(_BONES):
            bones[a, bone], bones[b, bone] = 1, -1
        self.register_buffer("merge", merge, persistent=False)
        self.register_buffer("bones", bones, persistent=False)
        self.register_buffer("bone_lengths", torch.tensor([b[2] for b in _BONES]), persistent=False)

    def forward(self, keypoints: Tensor) -> Tensor:
        """(batch, frames, joints, 3) to (batch, frames, size)."""
        joints = keypoints.transpose(2, 3)  # joints last, so that merging is a matrix product
        seen = (joints[:, :, 2:] > 0).to(joints.dtype)
        counts = seen @ self.merge
        present = counts.clamp(max=1)  # (batch, frames, 1, points)
        points = (joints[:, :, :2] * seen) @ self.merge / counts.clamp(min=1)

        whole = (present @ self.bones.abs() > 1.5).to(points.dtype)
        lengths = (points @ self.bones).square().sum(2, keepdim=True).sqrt()
        measured, usual = (
            (x * whole).sum((1, 3), keepdim=True) for x in (lengths, self.bone_lengths)
        )
        points = points * (usual / measured.clamp(min=1e-6))

        shoulders = present[..., 1:3].amax(3, keepdim=True)
        centre = torch.where(
            shoulders > 0, _mean(points[..., 1:3], present[..., 1:3], 3), _mean(points, present, 3)
        )
        pose = (points - centre) * present
        offset = (centre - _mean(centre, shoulders, 1)) * shoulders
        left, right, both = (
            pose[..., 1::2],
            pose[..., 2::2],
            present[..., 1::2] * present[..., 2::2],
        )
        in_pair = torch.cat([both, both], 3)
        pairs = torch.cat([(left + right) / 2, 2 * (left - right).abs()], 3) * in_pair
        parts = [pose, _velocity(pose, present), pairs, _velocity(pairs, in_pair)]
        parts += [offset / 2, _velocity(centre, shoulders)]
        return torch.cat([torch.cat(parts, 3).flatten(2), 1 - present[:, :, 0]], 2)


def _mean(values: Tensor, present: Tensor, axis: int) -> Tensor:
    total = (values * present).sum(axis, keepdim=True)
    return total / present.sum(axis, keepdim=True).clamp(min=1)


def _velocity(values: Tensor, present: Tensor) -> Tensor:
    steps = (values[:, 1:] - values[:, :-1]) * (present[:, 1:] * present[:, :-1]) * _VELOCITY_SCALE
    return torch.cat([steps[:, :1], steps], 1).clamp(-5, 5)
