"""Tracks at a fixed frame rate. Training and labelling both cut their clips here.

A *step* is one frame at that rate. Steps count from the video's start, so the same span always
gives the same clip.
"""

import numpy as np

MAX_GAP_S = 0.5  # a longer gap splits a track; a shorter one is filled
_SLACK_STEPS = 0.05  # containers round their times


def unbroken(times_s: np.ndarray, step_s: float, max_gap_s: float) -> np.ndarray:
    """(stretches, 2): the first step of each stretch of a track, and the one after its last."""
    breaks = np.flatnonzero(np.diff(times_s) > max_gap_s) + 1
    firsts, lasts = times_s[np.r_[0, breaks]], times_s[np.r_[breaks - 1, -1]]
    bounds = np.column_stack(
        [first_step(firsts, step_s), np.floor(lasts / step_s + _SLACK_STEPS) + 1]
    )
    return bounds[bounds[:, 1] > bounds[:, 0]].astype(np.int64)


def first_step(time_s: np.ndarray | float, step_s: float) -> np.ndarray:
    """The first step at or after a time."""
    return np.ceil(np.asarray(time_s) / step_s - _SLACK_STEPS).astype(np.int64)


def max_gap_s(speed: float, rows_per_s: float) -> float:
    """In the video's own seconds. In a slow video, the usual distance between rows is no gap."""
    return max(MAX_GAP_S / speed, 2.5 / max(rows_per_s, 1e-3))


def resample(
    times_s: np.ndarray, keypoints: np.ndarray, steps: np.ndarray, step_s: float
) -> np.ndarray:
    """One track's (rows, joints, 3) at `steps` of any shape. Absent joints are not blended."""
    places = np.interp(steps.ravel() * step_s, times_s, np.arange(len(times_s)))
    nearest = np.rint(places).astype(np.int64)
    result = keypoints[nearest]
    between = np.flatnonzero(np.abs(times_s[nearest] / step_s - steps.ravel()) > _SLACK_STEPS)
    if len(between):
        earlier = places[between].astype(np.int64)
        before, after = keypoints[earlier], keypoints[np.minimum(earlier + 1, len(times_s) - 1)]
        shares = (places[between] - earlier).astype(np.float32)[:, None, None]
        in_both = (before[..., 2:] > 0) & (after[..., 2:] > 0)
        result[between] = np.where(in_both, before + shares * (after - before), result[between])
    return result.reshape(*steps.shape, *keypoints.shape[1:])


def cut(
    times_s: np.ndarray,
    keypoints: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    size: int,
    step_s: float,
) -> np.ndarray:
    """(clips, size, joints, 3), with zeros after each clip's length."""
    offsets = np.arange(size)
    clips = resample(times_s, keypoints, starts[:, None] + offsets, step_s)
    clips[offsets >= lengths[:, None]] = 0
    return clips


def tile(first: int, end: int, size: int, stride: int) -> np.ndarray:
    """(clips, 2): starts and lengths. As in MPOSE2021, a tail of two thirds or more is kept."""
    starts = np.arange(first, end, stride)
    lengths = np.minimum(size, end - starts)
    whole = lengths == size
    covered = starts[whole][-1] + size if whole.any() else first
    if covered < end and not whole.all():
        tail = whole.sum()
        whole[tail] = 3 * lengths[tail] >= 2 * size
    return np.column_stack([starts, lengths])[whole]
