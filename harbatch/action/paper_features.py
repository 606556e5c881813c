"""The features of the AcT paper, exactly as MPOSE2021's client computes them.

Their flaws are kept on purpose: an absent joint counts as a point at the origin, and travel is
removed. `features.py` has the ones to use for anything but reproducing the paper.
"""

import torch
from torch import Tensor, nn

from harbatch.skeleton import Skeleton

# For each skeleton: the joints that merge into the first of them (head, then feet), the two whose
# midpoint is the centre, the two whose midpoint gives the scale, and those that are then dropped.
_MERGED = {
    "body25": ([0, 15, 16, 17, 18], [11, 22, 23, 24], [14, 19, 20, 21]),
    "coco17": ([0, 1, 2, 3, 4],),
}
# These count positions after merging. The client uses the same numbers when nothing is merged, so
# its 17 PoseNet points are centred on the eyes and scaled by the elbows.
_CENTRE = {"body25": [1, 1], "coco17": [1, 2]}
_SCALE = {"body25": [8, 8], "coco17": [7, 8]}
_DROPPED = {"body25": (1, 8), "coco17": ()}


class PaperFeatures(nn.Module):
    """x, y and their velocities for 13 points if `merged`, and otherwise for 23 or 17."""

    merge: Tensor

    def __init__(self, skeleton: Skeleton, merged: bool) -> None:
        super().__init__()
        groups = _MERGED[skeleton.name] if merged else ()
        merge = torch.eye(len(skeleton.joints))
        for first, *others in groups:
            merge[others, first] = 1
        absorbed = {joint for _, *others in groups for joint in others}
        merge = merge[:, [joint for joint in range(len(merge)) if joint not in absorbed]]
        self.register_buffer("merge", merge, persistent=False)
        self._centre, self._scale = _CENTRE[skeleton.name], _SCALE[skeleton.name]
        self._kept = [n for n in range(merge.shape[1]) if n not in _DROPPED[skeleton.name]]
        self.size = 4 * len(self._kept)

    def forward(self, keypoints: Tensor) -> Tensor:
        """(batch, frames, joints, 3) to (batch, frames, size)."""
        values = keypoints[..., :2].transpose(2, 3)
        counts = (values != 0).to(values.dtype) @ self.merge
        points = (values @ self.merge / counts.clamp(min=1)).transpose(2, 3)
        centre, far = (
            points[:, :, pair].mean(2, keepdim=True) for pair in (self._centre, self._scale)
        )
        scale = (centre - far).square().sum(3, keepdim=True).sqrt().clamp(min=1)
        pose = ((points - centre) / scale)[:, :, self._kept]
        velocity = torch.cat([pose[:, :1], pose[:, 1:] - pose[:, :-1]], 1)
        return torch.cat([pose, velocity], 3).flatten(2)
