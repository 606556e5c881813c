"""From the scores of overlapping windows to segments with one label each."""

import numpy as np

SWITCH_COST = 0.15  # in windows of clear evidence: briefer changes of label are flicker
_LEAST_PROBABILITY = 0.01


def window_starts(first: int, end: int, size: int, stride: int) -> np.ndarray:
    """Windows that cover a stretch to its end. A short stretch gets one, which is padded."""
    last = max(first, end - size)
    return np.append(np.arange(first, last, stride), last)


def step_probabilities(starts: np.ndarray, size: int, probabilities: np.ndarray) -> np.ndarray:
    """(steps, classes) from the first start on. A window speaks for its middle."""
    steps = np.arange(starts[0], starts[-1] + size)
    middles = starts + (size - 1) / 2
    return np.column_stack([np.interp(steps, middles, scores) for scores in probabilities.T])


def decode(probabilities: np.ndarray, size: int) -> list[tuple[int, int, int]]:
    """The first step, the step after the last, and the class of each segment (Viterbi)."""
    scores = np.log(probabilities.clip(_LEAST_PROBABILITY))
    switch = -np.log(_LEAST_PROBABILITY) * SWITCH_COST * size
    totals = np.empty_like(scores)
    totals[0] = scores[0]
    for step in range(1, len(scores)):
        totals[step] = np.maximum(totals[step - 1], totals[step - 1].max() - switch) + scores[step]
    switched = totals < totals.max(1, keepdims=True) - switch
    segments, end = [], len(scores)
    while end:
        label = int(totals[end - 1].argmax())
        first = end - 1
        while first and not switched[first - 1, label]:
            first -= 1
        segments.append((first, end, label))
        end = first
    return segments[::-1]
