"""A model's scores and predictions on clips, and how they are shown."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from harbatch import tables
from harbatch.formats.clips import ClipArrays
from harbatch.storage.folder import Folder

if TYPE_CHECKING:
    from harbatch.action.classifier import Classifier

PREDICTIONS, CONFUSION = "predictions.parquet", "confusion.png"


def score(
    model: "Classifier", parts: Iterable[ClipArrays]
) -> tuple[dict[str, Any] | None, pa.Table]:
    """Classes are matched by name. Clips of one that the model lacks count as wrong."""
    from harbatch.action import metrics

    names, found = np.array(model.spec.classes, object), [tables.PREDICTIONS.empty_table()]
    for clips in filter(len, parts):
        chances, _ = model.judge(clips.keypoints)
        columns = {"sample_id": clips.sample_id, "label": clips.label}
        columns |= {"predicted": names[chances.argmax(1)], "confidence": chances.max(1)}
        found.append(tables.from_columns(tables.PREDICTIONS, columns))
    if not len(predictions := pa.concat_tables(found)):
        return None, predictions
    truth, predicted = (predictions[name].to_pylist() for name in ("label", "predicted"))
    ids = {name: n for n, name in enumerate(dict.fromkeys([*names, *truth]))}
    truth, predicted = (np.array([ids[name] for name in column]) for column in (truth, predicted))
    return metrics.scores(
        truth, predicted, predictions["confidence"].to_numpy(), list(ids)
    ), predictions


def headline(title: str, scores: dict[str, Any]) -> str:
    words = "accuracy {accuracy:.1%}, balanced {balanced_accuracy:.1%}, on {clips:,} clips"
    return f"{title}: {words.format(**scores)}"


def write(folder: Folder, split: str, scores: dict[str, Any] | None, predictions: pa.Table) -> None:
    from harbatch.formats import charts

    folder.write_table(PREDICTIONS, tables.PREDICTIONS, [predictions])
    if scores:
        title = f"{split}: {scores['accuracy']:.1%} of {scores['clips']:,} clips"
        folder.write_bytes(
            CONFUSION, charts.confusion(scores["confusion"], list(scores["per_class"]), title)
        )
    else:
        folder.delete(CONFUSION)
