"""A trial on a worker: its model and data before training, and its scores after."""

import torch

from harbatch.action.calibration import calibrate
from harbatch.action.classifier import Classifier
from harbatch.action.recipes import Auto, Paper, Recipe
from harbatch.action.spec import SIZES
from harbatch.action.training import Trainer
from harbatch.stages.learner import Learner
from harbatch.stages.stored_model import StoredModel
from harbatch.stages.train import data, scoring
from harbatch.stages.train.trials import Trained, Trial

_CLIPS_FOR_A_THREAD = 32


class TrialWorker(Learner):
    def conclude(self, trial: Trial, trainer: Trainer, loaded: data.TrainingData) -> Trained:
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
        return Trained(StoredModel.of(model), results, predictions)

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
        return trainer, loaded
