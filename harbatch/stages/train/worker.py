"""Runs a trial on one device: alone, or as one of several that share each step."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import safetensors.torch
import torch

from harbatch.action.calibration import calibrate
from harbatch.action.classifier import Classifier
from harbatch.action.recipes import Auto, Paper, Recipe
from harbatch.action.spec import SIZES
from harbatch.action.training import Trainer
from harbatch.stages.stored_model import StoredModel
from harbatch.stages.train import data, scoring
from harbatch.stages.train.trials import Stepped, Trained, Trial
from harbatch.storage import files
from harbatch.storage.folder import Folder

CHECKPOINT_INTERVAL_S = 10.0
REPORT_INTERVAL_S = 0.5
_CLIPS_FOR_A_THREAD = 32


@dataclass(frozen=True)
class TrialWorker:
    device: str
    threads: int

    def __call__(self, trial: Trial) -> Iterator[Stepped | Trained]:
        trainer, loaded = self.prepare(trial)
        yield from self.train(trial, trainer)
        model = trainer.model
        calibrate(
            model,
            data.examples(trial, loaded, self.device),
            loaded.validation.keypoints,
            loaded.validation.label_id,
        )

        results: dict = {"steps": trainer.recipe.steps, "batch": trainer.recipe.batch}
        # The paper validates on some of the training clips, and trains on the `val` split.
        val = [loaded.validation] if trial.settings.recipe == "paper" else trial.data.stream("val")
        parts = (
            {"val": val, "test": trial.data.stream("test")}
            if loaded.held_out is None
            else {"test": [loaded.held_out]}
        )
        for split, clips in parts.items():
            scores, predictions = scoring.score(model, clips)
            results |= {split: scores} if scores else {}
        results["history"] = trainer.history
        yield Trained(trial, StoredModel.of(model), results, predictions)

    def prepare(self, trial: Trial) -> tuple[Trainer, data.TrainingData]:
        settings = trial.settings
        torch.manual_seed(settings.seed)
        model, loaded = Classifier(trial.spec), data.load(trial, self.device)
        if settings.recipe == "paper":
            model.network.initialise_like_keras()
        if trial.base:
            model.start_from(trial.base.load("cpu"))
        recipe: Recipe = Auto(torch.from_numpy(loaded.class_counts), settings.epochs)
        if settings.recipe == "paper":
            recipe = Paper(
                int(loaded.class_counts.sum()), SIZES[trial.spec.size].width, settings.epochs
            )
        # A small batch gains nothing from more threads, and on a busy machine it loses much.
        torch.set_num_threads(max(1, min(self.threads, recipe.batch // _CLIPS_FOR_A_THREAD)))
        validation = (loaded.validation.keypoints, loaded.validation.label_id)
        trainer = Trainer(
            model.to(self.device),
            recipe,
            lambda step: loaded.clips_at(step, recipe.steps),
            validation,
            settings.seed,
        )
        if trial.checkpoint:
            with suppress(FileNotFoundError):
                stored = files.read_bytes(Folder(settings.out) / trial.checkpoint)
                trainer.restore(safetensors.torch.load(stored))
        return trainer, loaded

    def train(self, trial: Trial, trainer: Trainer, saves: bool = True) -> Iterator[Stepped]:
        steps, reported, is_saved = trainer.recipe.steps, 0, False
        saved_at = reported_at = time.monotonic()
        for step in trainer.train():
            now = time.monotonic()
            is_due = step == steps or not is_saved or now - saved_at > CHECKPOINT_INTERVAL_S
            if saves and trial.checkpoint and step == trainer.step and is_due:
                state = safetensors.torch.save(trainer.state())
                Folder(trial.settings.out).write_bytes(trial.checkpoint, state)
                saved_at, is_saved = now, True  # the first is early, to show that it can be
            if now - reported_at > REPORT_INTERVAL_S or step == steps:
                yield Stepped((step - reported) / steps)
                reported, reported_at = step, now


def train_share(trial: Trial, device: str, threads: int) -> None:
    """One of several workers. The first one's last checkpoint is their result."""
    worker = TrialWorker(device, threads)
    is_first, share = torch.distributed.get_rank() == 0, 0.0
    for stepped in worker.train(trial, worker.prepare(trial)[0], saves=is_first):
        percent, share = int(100 * share), share + stepped.share
        if is_first and int(100 * share) > percent:
            Folder(trial.settings.out).write_json(f"{trial.checkpoint}.done", share)
