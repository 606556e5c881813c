"""A dataset in; a model, its scores and its test predictions out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from harbatch import progress, tables
from harbatch.cluster.pool import check_device, open_pool
from harbatch.errors import UsageError
from harbatch.settings import TrainSettings
from harbatch.stages import datasets
from harbatch.stages.build.card import PEOPLE_MAY_OVERLAP, Card
from harbatch.stages.stored_model import METRICS, SPEC, WEIGHTS, StoredModel
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import RUN, digest, running

PREDICTIONS = "predictions.parquet"
_FILES = (WEIGHTS, SPEC, METRICS, PREDICTIONS)


@dataclass(frozen=True)
class TrainSummary:
    out: str
    metrics: dict[str, Any]

    def __str__(self) -> str:
        lines = [
            "{name}: {accuracy:.1%} of {clips:,} clips right".format(
                name=name, **self.metrics[split]
            )
            for split, name in (("val", "Validation"), ("test", "Test"))
            if split in self.metrics
        ]
        if lines and self.metrics["people_may_overlap"]:
            lines.append(f"  Note: {PEOPLE_MAY_OVERLAP}")
        return "\n".join([*lines, f"Model: {self.out}"])


@dataclass(frozen=True)
class _Trained:
    model: StoredModel
    metrics: dict[str, Any]
    predictions: pa.Table


def train(settings: TrainSettings) -> TrainSummary:
    check_device(settings)
    cards = list(
        {card.out: card for card in map(Card.read, map(Folder, settings.datasets))}.values()
    )
    spec = _spec(cards, settings)
    fixed = settings.model_dump(include={"size", "epochs", "seed"})
    with running(settings.out, "train", settings, fixed, _FILES) as run:
        folder, inputs = run.folder, digest(card.files for card in cards)
        if run.is_up_to_date(inputs):
            return TrainSummary(folder.uri, folder.read_json(METRICS))
        _keep_aside(folder)
        run.begin(inputs=inputs)
        if settings.workers is None and not settings.address:
            settings = settings.model_copy(update={"workers": 0})
        with (
            open_pool(settings, can_use_gpu=True, alone=True) as pool,
            progress.bar("train") as show,
        ):
            run.record["used"] = [{"device": pool.device, "precision": "fp32"}]
            for event in pool.finish(partial(_Trainer, settings, spec), [cards]):
                if isinstance(event, _Trained):
                    trained = event
                else:
                    show(*event)
        folder.check_claim()
        folder.write_table(PREDICTIONS, tables.PREDICTIONS, [trained.predictions])
        folder.write_json(METRICS, trained.metrics)
        trained.model.write(folder)
        run.record["weights"] = {WEIGHTS: trained.model.sha256}
        run.record["counts"] = {"clips": sum(card.count("train") for card in cards)}
        return TrainSummary(folder.uri, trained.metrics)


def _spec(cards: Sequence[Card], settings: TrainSettings) -> dict[str, Any]:
    first = cards[0]
    for card in cards:
        for name in ("skeleton", "length", "fps"):
            if getattr(card, name) != getattr(first, name):
                raise UsageError(
                    f"{card.out} has the {name} {getattr(card, name)}, but {first.out} has "
                    f"{getattr(first, name)}. Datasets that train together must agree."
                )
    learnt = {
        name for card in cards for name, splits in card.by_class.items() if splits.get("train")
    }
    if len(learnt) < 2:
        raise UsageError(
            f"The training split of {first.out} has the classes {sorted(learnt)}; "
            "expected two or more."
        )
    extraction = dict(first.extraction[0])
    return {
        "classes": datasets.united_classes(cards),
        "skeleton": first.skeleton,
        "fps": first.fps,
        "length": first.length,
        "size": settings.size,
        "pack": extraction["models"],
        "extraction": {name: extraction[name] for name in ("exact", "fps", "detect_size")},
    }


def _keep_aside(folder: Folder) -> None:
    """Copies the model that is about to be replaced to `earlier/`, named by its weights."""
    if spec := folder.read_json(SPEC):
        aside = f"earlier/{spec['sha256'][:12]}"
        if not files.stat(folder / f"{aside}/{SPEC}"):
            for name in (RUN, PREDICTIONS, METRICS, WEIGHTS, SPEC):  # the last marks it whole
                if entry := files.stat(folder / name):
                    folder.write_bytes(f"{aside}/{name}", files.read_bytes(entry.uri))


@dataclass(frozen=True)
class _Trainer:
    settings: TrainSettings
    spec: dict[str, Any]
    device: str
    threads: int

    def __call__(self, cards: list[Card]) -> Iterator[tuple[float, str] | _Trained]:
        import torch

        from harbatch.action import training
        from harbatch.action.augmentation import Clips
        from harbatch.action.classifier import Classifier, ModelSpec

        torch.set_num_threads(self.threads)
        torch.manual_seed(self.settings.seed)
        classes = np.array(self.spec["classes"], object)
        model = Classifier(ModelSpec(**self.spec)).to(self.device)
        read = datasets.read_arrays(cards, "train")
        clips = Clips.of(
            read.keypoints, read.length, read.label_id, datasets.continues(read), self.device
        )
        steps = training.step_count(len(read), self.settings.epochs)
        for step, loss in training.fit(model, clips, steps):
            yield step / steps, f"loss {loss:.2f}"

        metrics: dict[str, Any] = {"steps": steps}
        metrics["people_may_overlap"] = any(card.people_may_overlap for card in cards)
        for split in ("val", "test"):
            table = datasets.read_arrays(cards, split)
            scores = model.probabilities(table.keypoints)
            columns = {"sample_id": table.sample_id, "label": table.label}
            columns |= {"predicted": classes[scores.argmax(1)], "confidence": scores.max(1)}
            if len(table):
                accuracy = float(np.mean(columns["label"] == columns["predicted"]))
                metrics[split] = {"clips": len(table), "accuracy": accuracy}
        yield _Trained(
            StoredModel.of(model), metrics, tables.from_columns(tables.PREDICTIONS, columns)
        )
