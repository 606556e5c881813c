"""The report of a model: its curves, its confusions and its worst mistakes."""

import base64
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.skeleton import COCO17
from harbatch.stages.build.card import PEOPLE_MAY_OVERLAP
from harbatch.stages.datasets import Datasets
from harbatch.stages.stored_model import METRICS, StoredModel
from harbatch.stages.train.driver import CURVES
from harbatch.stages.train.scoring import CONFUSION, PREDICTIONS
from harbatch.storage import files
from harbatch.storage.folder import Folder, row_groups
from harbatch.storage.runs import read_run
from harbatch.views import of_dataset, parts
from harbatch.views.parts import Section

MISTAKES = 24


def sections(uri: str) -> list[Section]:
    folder, spec = Folder(uri), StoredModel.read(uri).spec
    values = {"model": f"{spec.arch}-{spec.size}", "classes": f"{len(spec.classes):,}"}
    if not (metrics := folder.read_json(METRICS)):
        return [parts.figures(values, ["This model was imported, so it has no scores of its own."])]
    splits = [split for split in ("val", "test") if split in metrics]
    for split in splits:
        values[f"{split} accuracy"] = f"{metrics[split]['accuracy']:.1%}"
        values[f"{split}, balanced"] = f"{metrics[split]['balanced_accuracy']:.1%}"
    found = [
        parts.figures(
            values, metrics["notes"] + [PEOPLE_MAY_OVERLAP] * metrics["people_may_overlap"]
        )
    ]
    for title, name in (("Curves", CURVES), ("Confusion matrix", CONFUSION)):
        if files.stat(folder / name):
            found.append(
                {
                    "kind": "picture",
                    "title": title,
                    "png": base64.b64encode(files.read_bytes(folder / name)).decode(),
                }
            )
    for split in splits[-1:]:
        rows = [
            (
                name,
                row["clips"],
                *("-" if row[k] is None else f"{row[k]:.1%}" for k in ("precision", "recall")),
            )
            for name, row in metrics[split]["per_class"].items()
        ]
        found.append(
            parts.table(f"Classes ({split})", ["class", "clips", "precision", "recall"], rows)
        )
    return found + ([_mistakes(folder)] if "test" in metrics else [])


def _mistakes(folder: Folder) -> Section:
    title = "Worst mistakes"
    table = pa.concat_tables([tables.PREDICTIONS.empty_table(), *row_groups(folder / PREDICTIONS)])
    wrong = table.filter(pc.not_equal(table["label"], table["predicted"]))
    worst = {
        r["sample_id"]: r
        for r in wrong.sort_by([("confidence", "descending")])[:MISTAKES].to_pylist()
    }
    try:
        data = replace(Datasets.open(read_run(folder)["datasets"]), skeleton=COCO17)
    except (UsageError, OSError):
        return parts.gallery(title, [], "Its datasets are no longer where they were.")
    shown = {}
    for group in data.groups(among=("sample_id", worst)):
        clips = data.read(["test"], [group])
        for row in np.flatnonzero([name in worst for name in clips.sample_id]).tolist():
            mistake = worst[clips.sample_id[row]]
            detail = f"taken for {mistake['predicted']}, {mistake['confidence']:.0%} sure"
            shown[mistake["sample_id"]] = of_dataset.clip(
                clips, row, data.cards[0].fps, mistake["label"], detail
            )
    note = (
        parts.sampled(len(shown), len(wrong), "mistakes, the most confident first")
        if len(wrong)
        else "There are none."
    )
    return parts.gallery(title, [shown[name] for name in worst if name in shown], note)
