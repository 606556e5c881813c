"""PoseNet's decoder (Papandreou et al., 2018): from heat maps and offsets to people.

Offsets are in pixels, with all the y channels before the x channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from harbatch.pose.bottom_up import peaks, sample
from harbatch.skeleton import BODY_AND_FEET, COCO17, convert

JOINTS = 17
# Parent and child, in the order of the mid-range offsets: forwards, and then the same backwards.
EDGES = [(0, 1), (1, 3), (0, 2), (2, 4), (0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)]
EDGES += [(0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)]
MIN_VOTE = 0.1
MIN_SEED = 0.4
MAX_SEEDS = 600
MIN_SCORE = 0.2
REFINEMENTS = 3
APART_PX = 12.0  # nearer than this, two people's joints are one


@dataclass(frozen=True)
class _Maps:
    heat: np.ndarray
    short: np.ndarray
    mid: np.ndarray
    stride: np.ndarray

    def offsets(
        self, maps: np.ndarray, points: np.ndarray, y: np.ndarray | int, apart: int
    ) -> np.ndarray:
        channels = np.asarray(y)[..., None] + np.array([apart, 0])
        return sample(maps, points[..., None, :] / self.stride, channels)

    def refined(self, points: np.ndarray, joints: np.ndarray | int) -> np.ndarray:
        for _ in range(REFINEMENTS):
            points = points + self.offsets(self.short, points, joints, JOINTS)
        return points

    def confidence(self, points: np.ndarray, joints: np.ndarray) -> np.ndarray:
        return expit(sample(self.heat, points / self.stride, joints))


def decode(outputs: Sequence[np.ndarray], canvas: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    heat, short, *mid = outputs  # some files keep the two directions apart
    stride = (np.array(canvas) - 1) / (np.array(heat.shape[1::-1]) - 1)
    maps = _Maps(heat, short, np.concatenate(mid, -1), stride)
    roots, seeds = _seeds(maps)
    points = _grown(maps, roots, seeds)
    poses, scores = _distinct(roots, points, maps.confidence(points, np.arange(JOINTS)))
    return convert(poses, COCO17, BODY_AND_FEET), scores


def _seeds(maps: _Maps) -> tuple[np.ndarray, np.ndarray]:
    """Hough voting: each cell votes for where its offset points. The best peaks come first."""
    y, x, joints = np.nonzero(maps.heat > np.log(MIN_VOTE / (1 - MIN_VOTE)))
    offsets = np.column_stack([maps.short[y, x, joints + JOINTS], maps.short[y, x, joints]])
    shape = (2 * maps.heat.shape[0], 2 * maps.heat.shape[1], JOINTS)  # twice as fine as the cells
    targets = 2 * (np.column_stack([x, y]) + offsets / maps.stride)
    targets = targets.clip(0, np.array(shape[1::-1]) - 1.001)
    votes, low, weights = (
        np.zeros(shape, np.float32),
        targets.astype(int),
        expit(maps.heat[y, x, joints]),
    )
    for corner in (low + step for step in ((0, 0), (0, 1), (1, 0), (1, 1))):
        shares = (1 - np.abs(targets - corner)).prod(1)
        np.add.at(votes, (corner[:, 1], corner[:, 0], joints), weights * shares)
    roots, places, heights = peaks(votes, MIN_SEED)
    seeds = maps.refined(places / 2 * maps.stride, roots)
    order = np.argsort(-heights * maps.confidence(seeds, roots), kind="stable")[:MAX_SEEDS]
    return roots[order], seeds[order]


def _grown(maps: _Maps, roots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """(seeds, 17, 2): a whole pose from every seed at once, up to the nose and down again."""
    known = roots[:, None] == np.arange(JOINTS)
    points = seeds[:, None] * known[..., None]
    count = len(EDGES)
    steps = [(child, parent, 2 * count + n) for n, (parent, child) in enumerate(EDGES)][::-1]
    steps += [(parent, child, n) for n, (parent, child) in enumerate(EDGES)]
    for source, target, channel in steps:
        if (rows := known[:, source] & ~known[:, target]).any():
            start = points[rows, source]
            guess = start + maps.offsets(maps.mid, start, channel, count)
            points[rows, target], known[rows, target] = maps.refined(guess, target), True
    return points


def _distinct(
    roots: np.ndarray, points: np.ndarray, confidences: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily. A pose scores only by the joints that no earlier one has."""
    taken, kept, scores = np.zeros(confidences.shape, bool), [], []
    for n, root in enumerate(roots.tolist()):
        if not taken[n, root] and (score := (confidences[n] * ~taken[n]).mean()) >= MIN_SCORE:
            kept.append(n)
            scores.append(score)
            taken |= np.linalg.norm(points - points[n], axis=-1) < APART_PX
    return np.dstack([points, confidences])[kept], np.array(scores)
