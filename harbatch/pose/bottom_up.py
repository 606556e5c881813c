"""Lets the tracker use a network that finds everyone at once, with one call for a frame."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from harbatch.pose import boxes, cutting
from harbatch.pose.interfaces import Network
from harbatch.skeleton import BODY_AND_FEET
from harbatch.video.frame import Frame

MIN_OVERLAP = 0.25
_SHOWN = 0.15  # the confidence from which a joint counts towards the box
# One image's maps, and its size, to poses (people, 23, 3) in its pixels, and their scores.
Decode = Callable[[Sequence[np.ndarray], tuple[int, int]], tuple[np.ndarray, np.ndarray]]


class BottomUp:
    def __init__(
        self, network: Network, decode: Decode, limits: tuple[int, int], stride: int | None
    ) -> None:
        """Frames are fitted within `limits`. With no `stride`, the network takes only that size."""
        self._network, self._decode, self._limits, self._stride = network, decode, limits, stride
        self._seen: WeakKeyDictionary[Frame, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()

    def detect(self, frames: Sequence[Frame]) -> list[np.ndarray]:
        return [self._people(frame)[0].copy() for frame in frames]

    def estimate(self, frames: Sequence[Frame], guesses: np.ndarray) -> np.ndarray:
        """Whoever fits each box best. Where nobody does, the confidences are zero."""
        poses = np.zeros((len(guesses), len(BODY_AND_FEET.joints), 3), np.float32)
        poses[..., :2] = boxes.centres(guesses)[:, None]
        for pose, frame, guess in zip(poses, frames, guesses, strict=True):
            found, people = self._people(frame)
            fits = boxes.overlaps(guess[None], found)[0]
            if fits.max(initial=0) >= MIN_OVERLAP:
                best = people[fits.argmax()]
                pose[best[:, 2] > 0] = best[best[:, 2] > 0]
        return poses

    def _people(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        if frame not in self._seen:
            scale, size = cutting.fitted(frame, self._limits)
            canvas = cutting.padded(size, self._stride) if self._stride else self._limits
            image = cutting.cut([frame], np.array([frame.bounds]), size, canvas, 128)
            poses, scores = self._decode([maps[0] for maps in self._network(image)], canvas)
            poses[..., :2] /= scale
            shown = poses[..., 2:] > _SHOWN
            low = np.where(shown, poses[..., :2], frame.width + frame.height).min(1)
            hulls = np.hstack([low, np.where(shown, poses[..., :2], 0).max(1)])
            found = np.column_stack([boxes.of_hull(hulls, frame.width, frame.height), scores])
            order = np.argsort(-scores, kind="stable")
            order = order[boxes.areas(found[order]) > 0]
            self._seen[frame] = (found[order].astype(np.float32), poses[order].astype(np.float32))
        return self._seen[frame]


def sample(maps: np.ndarray, points: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """(rows, columns, channels) at points (..., 2), which are x and y in cells, bilinearly."""
    last = np.array(maps.shape[1::-1]) - 1
    points = points.clip(0, last)
    low = np.minimum(points.astype(int), np.maximum(last - 1, 0))
    (x, y), (right, below), (dx, dy) = (
        np.moveaxis(part, -1, 0) for part in (low, np.minimum(low + 1, last), points - low)
    )
    upper = maps[y, x, channels] * (1 - dx) + maps[y, right, channels] * dx
    lower = maps[below, x, channels] * (1 - dx) + maps[below, right, channels] * dx
    return upper * (1 - dy) + lower * dy


def peaks(maps: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The channel, place (x, y in cells) and height of each local maximum, by channel."""
    edged = np.pad(maps, ((1, 1), (1, 1), (0, 0)), constant_values=0)
    channel, y, x = np.nonzero(maps.transpose(2, 0, 1) > least)
    steps = np.arange(3)
    near = edged[
        y[:, None, None] + steps[:, None], x[:, None, None] + steps, channel[:, None, None]
    ]
    is_peak = near.reshape(-1, 9).argmax(1) == 4  # of equal neighbours, the first
    logs = np.log(near[is_peak].clip(1e-3))
    # The top of the parabola through the logarithms, which is exact for a Gaussian.
    before, middle, after = np.stack([logs[:, 1], logs[:, :, 1]]).T
    shift = (after - before) / np.maximum(2 * (2 * middle - before - after), 1e-6)
    cells = np.column_stack([x, y])[is_peak]
    is_inside = (cells > 0) & (cells < np.array(maps.shape[1::-1]) - 1)
    return channel[is_peak], cells + shift * is_inside, near[is_peak, 1, 1]
