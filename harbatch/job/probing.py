"""What a late stage needs should not turn out to be missing after a week of the first."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harbatch.cluster.events import Needs
from harbatch.cluster.pool import check_device
from harbatch.errors import UsageError
from harbatch.formats.labels import BadRow, read_labels
from harbatch.job.loading import PATHS
from harbatch.pose.packs import Pack
from harbatch.settings import ExtractSettings, Reading
from harbatch.stages import packs
from harbatch.stages.build import driver as build
from harbatch.stages.build.annotations import FOLDERS
from harbatch.stages.datasets import Datasets
from harbatch.stages.extract import driver as extract
from harbatch.stages.extraction import Extraction
from harbatch.stages.label import decoding
from harbatch.stages.label import driver as label
from harbatch.stages.outputs import EXTRACT
from harbatch.stages.stored_model import StoredModel
from harbatch.stages.train import driver as train
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import check_owner
from harbatch.storage.sources import find_videos

_DECISIVE = ("models", "exact", "fps", "detect_size")
Stages = Mapping[str, Any]  # each one's settings, by name


def probe(stages: Stages, *, for_here: bool = True) -> None:
    """Reads much, fetches weights, and leaves nothing in `out`."""
    try:
        for settings in stages.values() if for_here else ():
            check_device(settings)
        _probe_inputs(stages)
        for name, settings in stages.items():
            check_owner(Folder(settings.out), name, _fixed(name, settings), ())
        for pack in packs_of(stages):
            pack.fetch()
        for settings in stages.values():
            Folder(settings.out).check_writable()
    except OSError as error:
        raise UsageError(f"The job cannot start: {error}") from None


def _fixed(name: str, settings: Any) -> dict[str, Any]:
    if name == "train":  # with none given, these come from its base model
        fixed = train.fixed_settings(settings)
        return {key: value for key, value in fixed.items() if value or key not in ("arch", "size")}
    fixing: dict[str, Any] = {"extract": extract.fixed_settings, "build": build.fixed_settings}
    return fixing[name](settings) if name in fixing else {}


def inputs(stages: Stages) -> Iterator[tuple[str, str, str]]:
    """The stage, setting and place of all that the job reads and does not make itself."""
    made = {FOLDERS, None, *(settings.out for settings in stages.values())}
    for name, settings in stages.items():
        for key in PATHS:
            value: Any = getattr(settings, key, None)
            for place in value if isinstance(value, list) else [value]:
                if place not in made:
                    yield name, key, files.resolve(place)


def _probe_inputs(stages: Stages) -> None:
    first = next(iter(stages))
    for name, key, place in inputs(stages):
        if key == "labels":
            bad = [row for row in read_labels(place) if isinstance(row, BadRow)]
            if bad and not stages[name].skip_bad_rows:
                raise UsageError(
                    f"Label rows that cannot be used: {len(bad):,}. The first is {bad[0]}\n"
                    "Correct them, or leave them out with skip_bad_rows."
                )
        elif key == "sources":
            if name != first and not label.is_extraction(place):  # the first lists them at once
                find_videos([place])
        elif key == "model":
            decoding.thresholds(StoredModel.read(place).spec, stages[name].threshold or [])
        elif key == "from_":
            StoredModel.read(place)
        elif key == "keypoints":
            Extraction.open(place)
        else:
            Datasets.open([place])


def made_with(key: str, place: str) -> dict[str, Any]:
    """The extraction settings behind an input. Empty for videos and labels."""
    if key == "model":
        spec = StoredModel.read(place).spec
        return {**spec.extraction, "models": spec.pack}
    if key not in ("keypoints", "datasets"):
        return {}
    found = (
        Extraction.open(place).settings
        if key == "keypoints"
        else Datasets.open([place]).cards[0].extraction[0]
    )
    return {name: found[name] for name in _DECISIVE}


def extractions(stages: Stages) -> dict[str, ExtractSettings]:
    """The settings with which each stage reads videos, as far as they are known beforehand."""
    found = {"extract": stages["extract"]} if "extract" in stages else {}
    given = {key: place for name, key, place in inputs(stages) if name == "label"}
    if "sources" in given and not label.is_extraction(given["sources"]):
        # Those of its model, or of the keypoints that the model is still to learn from.
        earlier = [made_with(key, place) for _, key, place in inputs(stages)]
        like = next(
            filter(None, [made_with("model", given["model"])] if "model" in given else earlier), {}
        )
        like = like or stages["extract"].model_dump(include=set(_DECISIVE))
        settings = stages["label"]
        like["models"] = settings.models or like["models"]
        own = settings.model_dump(include={"sources", *Reading.model_fields})
        found["label"] = ExtractSettings.checked(**like, **own, out=Folder(settings.out) / EXTRACT)
    return found


def packs_of(stages: Stages) -> list[Pack]:
    return [packs.open_pack(name) for name in {s.models for s in extractions(stages).values()}]


def stem(place: str) -> str:
    """A path up to the folder in which its first wildcard is."""
    head, *rest = re.split(r"[*?[]", place)
    return files.parent(head) if rest else place


def needs(stages: Stages) -> Needs:
    """What workers must see. Label files, lists and models are read by the driver alone."""
    reads = [
        stem(place)
        for _, key, place in inputs(stages)
        if key in ("sources", "keypoints", "datasets") and not files.stat(place)
    ]
    return Needs(reads, [files.parent(next(iter(stages.values())).out)])
