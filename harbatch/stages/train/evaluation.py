"""Scores a stored model on a dataset."""

from dataclasses import dataclass, replace
from typing import Any

from harbatch.errors import UsageError
from harbatch.settings import EvalSettings
from harbatch.skeleton import SKELETONS
from harbatch.stages.build.card import PEOPLE_MAY_OVERLAP
from harbatch.stages.datasets import Datasets
from harbatch.stages.stored_model import METRICS, StoredModel
from harbatch.stages.train import scoring
from harbatch.storage.runs import running


@dataclass(frozen=True)
class Evaluation:
    split: str
    metrics: dict[str, Any]

    def __str__(self) -> str:
        classes = self.metrics["per_class"]
        width = max(map(len, [*classes, "class"]))
        lines = [
            scoring.headline(self.split.capitalize(), self.metrics),
            "",
            f"{'class':{width}}  clips  precision  recall  most mistaken for",
        ]
        for n, (name, row) in enumerate(classes.items()):
            precision, recall = (
                "-" if row[k] is None else f"{row[k]:.1%}" for k in ("precision", "recall")
            )
            wrong = [
                (count, other)
                for count, other in zip(self.metrics["confusion"][n], classes, strict=True)
                if other != name
            ]
            count, other = max(wrong)
            lines.append(
                f"{name:{width}}{row['clips']:7,}{precision:>11}{recall:>8}"
                + f"  {other} ({count})" * bool(count)
            )
        return "\n".join(
            lines + [f"  Note: {PEOPLE_MAY_OVERLAP}"] * self.metrics["people_may_overlap"]
        )


def evaluate(settings: EvalSettings) -> Evaluation:
    stored, data = StoredModel.read(settings.path), Datasets.open([settings.dataset or ""])
    data.check_fits(stored.spec)
    data = replace(data, skeleton=SKELETONS[stored.spec.skeleton]).named_like(stored.spec.classes)
    scores, predictions = scoring.score(stored.load("cpu"), data.stream(settings.split))
    if scores is None:
        raise UsageError(
            f"{data.cards[0].out} has no {settings.split} clips; choose another --split."
        )
    scores["people_may_overlap"] = data.people_may_overlap
    if settings.out:
        with running(
            settings.out, "eval", settings, {}, (METRICS, scoring.PREDICTIONS, scoring.CONFUSION)
        ) as run:
            run.begin(weights={"model": stored.sha256})
            scoring.write(run.folder, settings.split, scores, predictions)
            run.folder.write_json(METRICS, {settings.split: scores})
    return Evaluation(settings.split, scores)
