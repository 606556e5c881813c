"""From settings and datasets to the model that will be trained, with anything worth saying."""

from collections import defaultdict
from dataclasses import replace

from harbatch.action.spec import ModelSpec
from harbatch.errors import UsageError
from harbatch.settings import TrainSettings, flag
from harbatch.skeleton import SKELETONS
from harbatch.stages.build.annotations import name_key
from harbatch.stages.datasets import Datasets
from harbatch.stages.stored_model import StoredModel
from harbatch.stages.train.trials import Trial


def plan(settings: TrainSettings) -> Trial:
    data = Datasets.open(settings.datasets)
    first, counts = data.cards[0], data.class_counts("train")
    if (counts > 0).sum() < 2:
        learnt = [name for name, count in zip(data.classes, counts, strict=True) if count]
        raise UsageError(
            f"The training split of {first.out} has the classes {learnt}; expected two or more."
        )
    extraction = first.extraction[0]
    spec = ModelSpec(
        data.classes,
        settings.skeleton or data.skeleton.name,
        first.fps,
        first.length,
        settings.size or "micro",
        extraction["models"],
        {name: extraction[name] for name in ("exact", "fps", "detect_size")},
        settings.arch or "act",
        "auto" if settings.recipe == "auto" else f"paper-{settings.points}",
        frames_per_token=2 if settings.recipe == "auto" else 1,
    )
    base = StoredModel.read(settings.from_) if settings.from_ else None
    if base:
        kept = {
            name: getattr(base.spec, name)
            for name in ("arch", "size", "skeleton", "features", "frames_per_token")
        }
        for name in ("arch", "size", "skeleton"):
            if getattr(settings, name) not in (None, kept[name]):
                raise UsageError(
                    f"{flag(name)} is {getattr(settings, name)}, but the model of --from "
                    f"has {kept[name]}."
                )
        if settings.recipe == "paper" and base.spec.features == "auto":
            raise UsageError("--recipe is paper, but the model of --from has the auto features.")
        data.check_fits(base.spec)
        spec = replace(spec, **kept)
    data.check_fits(spec)
    trial = Trial(settings, replace(data, skeleton=SKELETONS[spec.skeleton]), spec, base=base)
    if trial.shares > 1 and (settings.folds or settings.recipe == "paper"):
        raise UsageError(
            "The paper's recipe and --folds hold all clips in memory; give --memory "
            f"{trial.shares * settings.memory:g}."
        )
    if settings.folds:
        people = data.people(["train", "val"])
        if len(people) < settings.folds:
            raise UsageError(
                f"--folds is {settings.folds}, but there are only {len(people)} subjects or videos."
            )
    return trial


def notes(trial: Trial) -> list[str]:
    extractors: dict[str, set[str]] = defaultdict(set)
    spelt = {name_key(name): name for name in trial.spec.classes}
    for card in trial.data.cards:
        for name, splits in card.by_class.items():
            if splits.get("train"):
                extractors[spelt[name_key(name)]] |= {
                    extraction["models"] for extraction in card.extraction
                }
    said = [
        f"The class {name!r} has no training clip."
        for name in trial.spec.classes
        if name not in extractors
    ]
    if len(set().union(*extractors.values())) > 1:
        said += [
            f"The class {name!r} comes from {min(packs)} alone, so the model may learn to "
            "recognise that extractor."
            for name, packs in extractors.items()
            if len(packs) == 1
        ]
    if trial.settings.recipe == "auto" and not trial.data.count("val"):
        said.append("There is no validation split, so confidences are not calibrated.")
    return said
