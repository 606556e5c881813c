"""Hands trials to workers, and stores the model with its scores."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harbatch.cluster.events import Needs, Worker
from harbatch.cluster.pool import check_device
from harbatch.settings import Compute, TrainSettings
from harbatch.stages import launching
from harbatch.stages.build.card import PEOPLE_MAY_OVERLAP, SPLIT_VIDEOS
from harbatch.stages.stored_model import METRICS, SPEC, TRAINED_ON, WEIGHTS, keep_aside
from harbatch.stages.train import planning, scoring
from harbatch.stages.train.trials import Trained, Trial
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import digest, running

CURVES, EVENTS = "curves.png", "tensorboard/events.out.tfevents.harbatch"
_FILES = (
    WEIGHTS,
    SPEC,
    METRICS,
    TRAINED_ON,
    scoring.PREDICTIONS,
    scoring.CONFUSION,
    CURVES,
    EVENTS,
)
_NOT_FIXED = {"datasets", "out", "from_", *Compute.model_fields}


@dataclass(frozen=True)
class TrainSummary:
    out: str
    metrics: dict[str, Any]

    def __str__(self) -> str:
        titles = {"val": "Validation", "test": "Test"}
        lines = [
            scoring.headline(t, self.metrics[s]) for s, t in titles.items() if s in self.metrics
        ]
        for name, title in {
            "seeds": "Over {n} seeds",
            "folds": "Over {n} folds of the training data",
        }.items():
            if spread := self.metrics.get(name):
                lines.append(
                    (title + ": accuracy {mean:.1%} ± {deviation:.1%}").format(
                        n=len(spread["accuracy"]), **spread
                    )
                )
        notes = self.metrics["notes"] + [PEOPLE_MAY_OVERLAP] * bool(
            lines and self.metrics["people_may_overlap"]
        )
        return "\n".join([*lines, *(f"  Note: {note}" for note in notes), f"Model: {self.out}"])


def fixed_settings(settings: TrainSettings) -> dict[str, Any]:
    return settings.model_dump(exclude=_NOT_FIXED)


def train(settings: TrainSettings) -> TrainSummary:
    check_device(settings)
    settings = settings.model_copy(update={"out": files.resolve(settings.out)})
    main, fixed = planning.plan(settings), fixed_settings(settings)
    fixed |= {name: getattr(main.spec, name) for name in ("arch", "size")}
    with running(settings.out, "train", settings, fixed, _FILES) as run:
        folder = run.folder
        inputs = digest(
            [fixed, main.base and main.base.sha256, *(card.files for card in main.data.cards)]
        )
        if run.is_up_to_date(inputs):
            return TrainSummary(folder.uri, folder.read_json(METRICS))
        keep_aside(folder, _FILES)
        run.begin(inputs=inputs)
        seeds = [
            settings.model_copy(update={"seed": settings.seed + n}) for n in range(settings.seeds)
        ]
        trials = [replace(main, settings=seeded) for seeded in seeds]
        trials += [replace(main, fold=n) for n in range(settings.folds or 0)]
        key = digest([inputs, main.spec.frames_per_token])
        trials = [
            replace(
                t,
                checkpoint=f"{launching.CHECKPOINTS}/{key}-{n}.safetensors",
            )
            for n, t in enumerate(trials)
        ]
        results, used = run_trials(trials, settings)

        first = results[0]
        metrics = {
            "people_may_overlap": main.data.people_may_overlap,
            "notes": planning.notes(main),
            **first.metrics,
        }
        split = "test" if "test" in metrics else "val"
        if settings.seeds > 1 and split in metrics:
            metrics["seeds"] = spread(
                [r.metrics[split]["accuracy"] for r in results[: settings.seeds]]
            )
        if settings.folds:
            metrics["folds"] = spread(
                [r.metrics["test"]["accuracy"] for r in results[settings.seeds :]]
            )
        folder.write_json(TRAINED_ON, _training_videos(main))
        run.record["datasets"] = [card.out for card in main.data.cards]
        _store(folder, first, metrics, split)
        run.record["used"] = [used]
        run.record["weights"] = {WEIGHTS: first.model.sha256}
        run.record["counts"] = {"clips": main.data.count("train"), "steps": metrics["steps"]}
        return TrainSummary(folder.uri, metrics)


def spread(accuracies: list[float]) -> dict[str, Any]:
    deviation = statistics.stdev(accuracies) if len(accuracies) > 1 else 0.0
    return {"accuracy": accuracies, "mean": statistics.mean(accuracies), "deviation": deviation}


def _training_videos(trial: Trial) -> list[str]:
    base, splits = (
        trial.settings.from_,
        ("train", "val") if trial.settings.recipe == "paper" else ("train",),
    )
    names = set((base and Folder(base).read_json(TRAINED_ON)) or [])
    for card in trial.data.cards:
        by_split = Folder(card.out).read_json(SPLIT_VIDEOS) or {}
        names.update(name for split in splits for name in by_split.get(split, []))
    return sorted(names)


def _store(folder: Folder, trained: Trained, metrics: dict[str, Any], split: str) -> None:
    from harbatch.formats import charts

    folder.check_claim()
    scoring.write(folder, split, metrics.get(split), trained.predictions)
    folder.write_bytes(CURVES, charts.curves({"": metrics["history"]}))
    folder.write_bytes(EVENTS, charts.tensorboard(metrics["history"]))
    folder.write_json(METRICS, metrics)
    trained.model.write(folder)
    launching.drop_checkpoints(folder)


def _make_worker(device: str, threads: int) -> Worker:
    from harbatch.stages.train.worker import TrialWorker  # only workers need torch

    return TrialWorker(device, threads)


def run_trials(trials: Sequence[Trial], compute: Compute) -> tuple[list[Trained], dict[str, Any]]:
    needs = Needs([card.out for card in trials[0].data.cards], [trials[0].out])
    return launching.launch(_make_worker, trials, compute, needs)
