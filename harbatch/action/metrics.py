"""Scores of a classifier, and the calibration of its confidences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_BINS = 10


def scores(
    truth: np.ndarray, predicted: np.ndarray, confidence: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """From class ids. The confusion matrix has a row for each true class. Undefined is None."""
    matrix = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(matrix, (truth, predicted), 1)
    right, actual, claimed = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    bins = (confidence * _BINS).astype(int)
    return {
        "clips": len(truth),
        "accuracy": float(right.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
        "calibration_error": float(
            np.abs(np.bincount(bins, confidence - (truth == predicted))).sum() / len(truth)
        ),
        "per_class": {
            name: {
                "clips": int(actual[n]),
                "precision": float(right[n] / claimed[n]) if claimed[n] else None,
                "recall": float(right[n] / actual[n]) if actual[n] else None,
            }
            for n, name in enumerate(classes)
        },
        "confusion": matrix.tolist(),
    }


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to divide logits by, for confidences that are right as often as they claim.

    A few clips that are all right do not prove certainty, so the targets keep the doubt of
    Laplace's rule of succession.
    """
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-1.5, 1.5), method="bounded").x))
