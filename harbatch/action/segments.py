"""From the scores of overlapping windows to segments with one label each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SWITCH_COST = 0.15  # in windows of clear evidence: briefer changes of label are flicker
MIN_VISIBLE = 0.25  # of the 17 body joints
UNKNOWN = -1
_LEAST_PROBABILITY = 0.01
_DOUBT = 0.7  # the probability that a doubtful window gives to `unknown`


def window_starts(first: int, end: int, size: int, stride: int) -> np.ndarray:
    """Windows that cover a stretch from end to end. A short stretch gets one, which is padded.

    Those between are at multiples of the stride, wherever the stretch begins.
    """
    last = max(first, end - size)
    return np.unique(np.r_[first, np.arange(first + -first % stride, last, stride), last])


@dataclass(frozen=True)
class Windows:
    """Those of one unbroken stretch of a track, in order."""

    start_s: np.ndarray
    end_s: np.ndarray
    probabilities: np.ndarray  # (windows, classes)
    novelty: np.ndarray  # above 1 is unlike its class
    visible: np.ndarray


class Segment(NamedTuple):
    start_s: float
    end_s: float
    label: int  # or UNKNOWN
    confidence: float


def segments_of(windows: Windows, min_confidence: np.ndarray) -> list[Segment]:
    """A window speaks for its middle. `min_confidence` is for each class."""
    middles = (windows.start_s + windows.end_s) / 2
    edges = np.r_[windows.start_s[0], (middles[1:] + middles[:-1]) / 2, windows.end_s[-1]]
    doubtful = _lasting(windows.novelty > 1, windows) | (windows.visible < MIN_VISIBLE)
    doubt = _DOUBT * doubtful[:, None]
    chances = np.hstack([windows.probabilities * (1 - doubt), doubt])
    weights = np.diff(edges) / (windows.end_s - windows.start_s)
    found: list[Segment] = []
    runs = decode(chances, weights)
    for (first, end, label), following in zip(runs, [*runs[1:], None], strict=True):
        end_s = edges[end]
        if following:  # where the two labels' scores cross, which is finer than the stride
            before, after = (
                chances[end - 1 : end + 1, label] - chances[end - 1 : end + 1, following[2]]
            )
            share = before / (before - after) if before > 0 > after else 0.5
            end_s = middles[end - 1] + share * (middles[end] - middles[end - 1])
        means = windows.probabilities[first:end].mean(0)
        if (
            label == len(means)
            or doubtful[first:end].mean() > 0.5
            or means[label] < min_confidence[label]
        ):
            label = UNKNOWN
        confidence = float(means.max() if label == UNKNOWN else means[label])
        if found and found[-1].label == label:
            found[-1] = found[-1]._replace(
                end_s=end_s, confidence=max(confidence, found[-1].confidence)
            )
        else:
            found.append(Segment(found[-1].end_s if found else edges[0], end_s, label, confidence))
    return found


def _lasting(doubtful: np.ndarray, windows: Windows) -> np.ndarray:
    """Windows across the join of two actions are like neither, so that much doubt is ignored."""
    if doubtful.any() and not doubtful.all():
        for first, end in np.flatnonzero(np.diff(doubtful, prepend=False, append=False)).reshape(
            -1, 2
        ):
            if first > 0 and end < len(doubtful):
                doubtful[first:end] = windows.start_s[end - 1] >= windows.end_s[first]
    return doubtful


def decode(probabilities: np.ndarray, weights: np.ndarray) -> list[tuple[int, int, int]]:
    """The first row, the row after the last, and the class of each run (Viterbi)."""
    best = probabilities.argmax(1)
    firsts = np.flatnonzero(np.diff(best, prepend=-1))
    if len(firsts) == 1:
        return [(0, len(best), int(best[0]))]
    scores = np.log(probabilities.clip(_LEAST_PROBABILITY)) * weights[:, None]
    switch = -np.log(_LEAST_PROBABILITY) * SWITCH_COST
    totals = np.empty_like(scores)
    totals[0] = scores[0]
    for row in range(1, len(scores)):
        totals[row] = np.maximum(totals[row - 1], totals[row - 1].max() - switch) + scores[row]
    switched = totals < totals.max(1, keepdims=True) - switch
    runs, end = [], len(scores)
    while end:
        label, first = int(totals[end - 1].argmax()), end - 1
        while first and not switched[first - 1, label]:
            first -= 1
        runs.append((first, end, label))
        end = first
    return runs[::-1]
