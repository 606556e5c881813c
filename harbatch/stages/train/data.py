"""The clips of one training run: in memory if they fit, and otherwise a share at a time."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harbatch.action.augmentation import Clips
from harbatch.action.novelty import EXAMPLES
from harbatch.formats.clips import ClipArrays
from harbatch.stages.datasets import Datasets, Group, continues
from harbatch.stages.train.trials import Trial

MAX_VALIDATION_CLIPS = 8192  # during training; the final scores use all of them


@dataclass(frozen=True)
class TrainingData:
    clips_at: Callable[[int, int], Clips]  # from a step and the number of steps
    class_counts: np.ndarray
    validation: ClipArrays
    held_out: ClipArrays | None = None  # for a fold of cross-validation


def load(trial: Trial, device: str) -> TrainingData:
    data, settings = trial.data, trial.settings
    shares = trial.shares
    if trial.fold is None and settings.recipe == "auto":
        validation = data.read(
            ["val"], _spread(list(data.groups(("split", ["val"]))), data.count("val"))
        )
        if shares > 1:
            return TrainingData(
                _Shares(data, shares, settings.seed, device), data.class_counts("train"), validation
            )
        clips, held_out = data.read(["train"]), None
    else:
        clips, held_out = data.read(["train", "val"]), None
        if trial.fold is not None:
            is_out = _folds(clips, settings.folds or 1) == trial.fold
            clips, held_out = clips[~is_out], clips[is_out]
        is_val = _stratified_tenth(clips.label_id, settings.seed) & (settings.recipe == "paper")
        clips, validation = clips[~is_val], clips[is_val]
    packed = _packed(clips, device)
    counts = np.bincount(clips.label_id, minlength=len(clips.classes))
    return TrainingData(lambda _step, _steps: packed, counts, validation, held_out)


def examples(trial: Trial, loaded: TrainingData, device: str) -> Clips:
    """Training clips among which every class occurs, as one share of a large dataset may not."""
    if trial.shares == 1:
        return loaded.clips_at(1, 1)
    wanted, parts = dict.fromkeys(trial.data.classes, EXAMPLES), []
    for clips in trial.data.stream("train"):
        kept = np.zeros(len(clips), bool)
        for name in set(clips.label):
            rows = np.flatnonzero(clips.label == name)[: wanted[name]]
            kept[rows], wanted[name] = True, wanted[name] - len(rows)
        parts.append(clips[kept])
        if not any(wanted.values()):
            break
    return _packed(ClipArrays.joined(parts), device)


def _packed(clips: ClipArrays, device: str) -> Clips:
    return Clips.of(clips.keypoints, clips.length, clips.label_id, continues(clips), device)


def _spread(groups: list[Group], clips: int) -> list[Group]:
    return groups[:: max(1, math.ceil(clips / MAX_VALIDATION_CLIPS))]


def _stratified_tenth(labels: np.ndarray, seed: int) -> np.ndarray:
    """The paper's validation clips, which share people with its training clips."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    return np.isin(np.arange(len(labels)), order[5::10])


def _folds(clips: ClipArrays, count: int) -> np.ndarray:
    """Each clip's fold. Subjects, or else videos, are dealt in turn, in order of their class."""
    keys = [subject or video for subject, video in zip(clips.subject, clips.video_id, strict=True)]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return (np.argsort(np.argsort(clips.label_id[firsts], kind="stable")) % count)[places]


class _Shares:
    """Passes over the row groups a random share at a time, reading the next during this one."""

    PASSES = 3

    def __init__(self, data: Datasets, shares: int, seed: int, device: str) -> None:
        self._data, self._seed, self._device = data, seed, device
        self._groups = list(data.groups(("split", ["train"])))
        self._shares = min(shares, len(self._groups))
        self._reader = ThreadPoolExecutor(1)
        self._loaded: dict[int, Future[Clips]] = {}

    def __call__(self, step: int, steps: int) -> Clips:
        turns = self._shares * self.PASSES
        turn = (step - 1) * turns // steps
        if turn not in self._loaded or turn - 1 in self._loaded:
            wanted: Sequence[int] = range(turn, min(turn + 2, turns))
            self._loaded = {
                n: self._loaded.get(n) or self._reader.submit(self._read, n) for n in wanted
            }
        return self._loaded[turn].result()

    def _read(self, turn: int) -> Clips:
        number, share = divmod(turn, self._shares)
        order = np.random.default_rng([self._seed, number]).permutation(len(self._groups))
        groups = [self._groups[n] for n in np.sort(order[share :: self._shares])]
        return _packed(self._data.read(["train"], groups), self._device)
