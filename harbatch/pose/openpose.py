"""OpenPose's decoder (Cao et al., 2019): from heat maps and part affinity fields to people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harbatch.pose.bottom_up import peaks, sample
from harbatch.skeleton import BODY25, BODY_AND_FEET, COCO18, Skeleton, convert

STRIDE = 8
MIN_PEAK = 0.05  # OpenPose's own
MAX_PEAKS = 128  # of one joint
MIN_AFFINITY = 0.05
MIN_ALONG = 0.8  # the share of a limb's samples that must have that affinity
MIN_JOINTS = 4
_SAMPLES = np.linspace(0, 1, 10)[:, None]


class Layout(NamedTuple):
    skeleton: Skeleton
    limbs: np.ndarray  # (limbs, 2) joints, in the order of their fields

    @property
    def channels(self) -> int:
        """A heat map for each joint and for the background, then x and y for each limb."""
        return len(self.skeleton.joints) + 1 + 2 * len(self.limbs)


def _limbs(text: str) -> np.ndarray:
    return np.array([pair.split("-") for pair in text.split()], int)


COCO_18 = Layout(
    COCO18,
    _limbs(
        "1-8 8-9 9-10 1-11 11-12 12-13 1-2 2-3 3-4 2-16 1-5 5-6 6-7 5-17 1-0 0-14 0-15 14-16 15-17"
    ),
)
BODY_25 = Layout(
    BODY25,
    _limbs(
        "1-8 9-10 10-11 8-9 8-12 12-13 13-14 1-2 2-3 3-4 2-17 1-5 5-6 6-7 5-18 1-0 0-15 0-16 "
        "15-17 16-18 14-19 19-20 14-21 11-22 22-23 11-24"
    ),
)
LAYOUTS = {layout.channels: layout for layout in (COCO_18, BODY_25)}


def decode(outputs: Sequence[np.ndarray], canvas: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    (maps,) = outputs
    layout = LAYOUTS[maps.shape[2]]
    joints = len(layout.skeleton.joints)
    kinds, places, heights = peaks(maps[..., :joints], MIN_PEAK)
    limbs, ends, affinities = _candidates(maps, layout, kinds, places, heights)
    people = _assembled(_matched(limbs, ends, affinities), kinds.tolist())
    pixels = (places + 0.5) * np.divide(canvas, maps.shape[1::-1]) - 0.5
    # Small networks' peaks are low, and a joint that a limb confirms is surer than its peak.
    points = np.column_stack([pixels, np.sqrt(heights.clip(0, 1))])
    poses = np.zeros((len(people), joints, 3))
    for pose, members in zip(poses, people, strict=True):
        pose[kinds[members]] = points[members]
    poses = convert(poses, layout.skeleton, BODY_AND_FEET)
    return poses, np.sort(poses[:, :17, 2])[:, -9:].mean(1)


def _candidates(
    maps: np.ndarray, layout: Layout, kinds: np.ndarray, places: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of peaks that its limb's field runs along: the limb, the pair and the integral."""
    of_joint = [np.flatnonzero(kinds == n) for n in range(len(layout.skeleton.joints))]
    of_joint = [found[np.argsort(-heights[found])[:MAX_PEAKS]] for found in of_joint]
    pairs = [
        np.column_stack(
            [of_joint[a].repeat(len(of_joint[b])), np.tile(of_joint[b], len(of_joint[a]))]
        )
        for a, b in layout.limbs
    ]
    limbs, ends = np.arange(len(pairs)).repeat([len(p) for p in pairs]), np.concatenate(pairs)
    start, span = places[ends[:, 0]], places[ends[:, 1]] - places[ends[:, 0]]
    length = np.linalg.norm(span, axis=1).clip(1e-6)
    along = start[:, None] + span[:, None] * _SAMPLES  # (pairs, samples, 2)
    first = len(of_joint) + 1 + 2 * limbs[:, None]
    field = np.stack([sample(maps, along, first + axis) for axis in (0, 1)], -1)
    agreement = (field * (span / length[:, None])[:, None]).sum(-1)
    # A limb longer than half the picture is unlikely.
    affinity = agreement.mean(1) + np.minimum(0, max(maps.shape[:2]) / 2 / length - 1)
    kept = ((agreement > MIN_AFFINITY).mean(1) >= MIN_ALONG) & (affinity > 0)
    return limbs[kept], ends[kept], affinity[kept]


def _matched(limbs: np.ndarray, ends: np.ndarray, affinities: np.ndarray) -> list[list[int]]:
    """The strongest first, with each peak in at most one limb of each kind."""
    order, taken, matched = np.argsort(-affinities, kind="stable"), set(), []
    for limb, (a, b) in zip(limbs[order].tolist(), ends[order].tolist(), strict=True):
        if (limb, a) not in taken and (limb, b) not in taken:
            taken |= {(limb, a), (limb, b)}
            matched.append([a, b])
    return matched


def _assembled(matched: list[list[int]], kinds: list[int]) -> list[list[int]]:
    """Each person's peaks. A limb joins two groups unless they have a joint in common."""
    group_of = [{kind: peak} for peak, kind in enumerate(kinds)]
    for a, b in matched:
        first, second = group_of[a], group_of[b]
        if first.keys().isdisjoint(second):
            first |= second
            for peak in second.values():
                group_of[peak] = first
    groups = {id(group): group for group in group_of if len(group) >= MIN_JOINTS}
    return [list(group.values()) for group in groups.values()]
