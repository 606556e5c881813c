"""Trains a pack's parts, one after the other, and stores them."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from harbatch import downloads, tables
from harbatch.cluster.events import Needs
from harbatch.cluster.pool import check_device
from harbatch.errors import UsageError
from harbatch.formats.coco_reading import CocoPeople, read_image
from harbatch.pose.packs import IMAGENET_RESNET18, RTMPOSE_S, YOLOX_TINY, Part
from harbatch.pose.topdown.examples import Labelled
from harbatch.settings import Compute, PoseTrainSettings, flag
from harbatch.stages import launching, packs
from harbatch.stages.stored_model import METRICS
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import RUN, digest, find_run, running

PASSES = 70  # COCO's 150,000 people then see the paper's rate halved twice
MIN_STEPS = 2000
CURVES = "curves.png"
_WEIGHTS = {"detector": packs.DETECTOR, "estimator": packs.ESTIMATOR}
_FILES = (*_WEIGHTS.values(), packs.SPEC, METRICS, CURVES)
_NOT_FIXED = {"annotations", "images", "out", "from_", *Compute.model_fields}


@dataclass(frozen=True)
class PartTraining:
    part: str
    settings: PoseTrainSettings
    images: list[Labelled]
    base: Part | None
    steps: int
    out: str
    checkpoint: str


@dataclass(frozen=True)
class TrainedPack:
    out: str
    metrics: dict[str, Any]  # each trained part's history

    def __str__(self) -> str:
        lines = [
            f"The {part}'s loss went from {history[0]['train_loss']:.2f} to "
            f"{history[-1]['train_loss']:.2f} in {history[-1]['step']:,.0f} steps."
            for part, history in self.metrics.items()
        ]
        return "\n".join(
            [*lines, f"Pack: {self.out}", "`harbatch pose eval` scores it on other images."]
        )


def train(settings: PoseTrainSettings) -> TrainedPack:
    check_device(settings)
    settings = settings.model_copy(update={"images": files.resolve(settings.images)})
    truth, bases = CocoPeople(settings.annotations), _bases(settings)
    counts = {
        "detector": len(truth.images),
        "estimator": sum(int(i.joints[..., 2].any(1).sum()) for i in truth.images),
    }
    parts: list[str] = list(_WEIGHTS) if settings.part == "both" else [settings.part]
    if not any(len(image.boxes) for image in truth.images) or not all(counts[p] for p in parts):
        raise UsageError(f"{truth.uri} has no labelled person to train the {parts[-1]} on.")
    stamps = {entry.uri: entry.stamp for entry in files.walk(settings.images)}
    seen = [stamps.get(files.join(settings.images, image.name)) for image in truth.images]

    fixed = settings.model_dump(exclude=_NOT_FIXED)
    based_on = [file.sha256 for base in bases.values() for file in base.files]
    inputs = digest([fixed, truth.stamp, *seen, *based_on])
    if (find_run(Folder(settings.out)) or {}).get("inputs") != inputs:
        with ThreadPoolExecutor(16) as threads:  # to say what is wrong now, and not after hours
            deque(
                threads.map(lambda image: read_image(settings.images, image).width, truth.images), 0
            )
    with running(settings.out, "pose train", settings, fixed, _FILES) as run:
        folder = run.folder
        if run.is_up_to_date(inputs):
            return TrainedPack(folder.uri, folder.read_json(METRICS))
        weights = [file for base in bases.values() for file in base.files]
        weights += [IMAGENET_RESNET18] * any(part not in bases for part in parts)
        downloads.fetch(*weights)
        if run.earlier.get("state") == "finished":
            _keep_aside(folder, run.earlier["inputs"])
        at_once = settings.batch * (settings.workers or 1)
        steps = {p: settings.steps or max(MIN_STEPS, PASSES * counts[p] // at_once) for p in parts}
        if run.earlier.get("inputs") == inputs:  # its checkpoints are of those, whatever --workers
            steps = run.earlier["steps"]
        run.begin(inputs=inputs, steps=steps)
        stored, metrics = _carried_over(bases, parts), {}
        for part in parts:
            checkpoint = f"{launching.CHECKPOINTS}/{inputs}-{part}.safetensors"
            training = PartTraining(
                part, settings, truth.images, bases.get(part), steps[part], folder.uri, checkpoint
            )
            needs = Needs([settings.images], [folder.uri], weights)
            (result,), used = launching.launch(_make_learner, [training], settings, needs)
            stored[_WEIGHTS[part]], metrics[part] = result
        _store(folder, stored, metrics, settings)
        run.record |= {
            "used": [used],
            "counts": {"images": counts["detector"], "people": counts["estimator"]},
        }
        return TrainedPack(folder.uri, metrics)


def _bases(settings: PoseTrainSettings) -> dict[str, Part]:
    if not settings.from_:
        return {}
    pack = packs.open_pack(settings.from_)
    parts = {"detector": pack.detector, "estimator": pack.estimator}
    own = {
        name: part for name, part in parts.items() if part and part not in (YOLOX_TINY, RTMPOSE_S)
    }
    if not own or any(part.kind not in ("darknet", "yolov3", "pyramid") for part in own.values()):
        raise UsageError(
            f"--from is {pack.name}, which cannot be trained. Expected an output of `harbatch "
            "pose train`, or a folder with a Darknet .cfg and .weights."
        )
    if pack.name == files.resolve(settings.out):
        raise UsageError("--from and --out are the same folder. Choose another --out.")
    for name, part in {
        "backbone": "detector",
        "crop_size": "estimator",
        "no_transformer": "estimator",
    }.items():
        if part in own and getattr(settings, name) != PoseTrainSettings.model_fields[name].default:
            raise UsageError(f"{flag(name)} cannot be given: the {part} of --from keeps its shape.")
    return own


def _carried_over(bases: dict[str, Part], trained: list[str]) -> dict[str, bytes]:
    stored = {}
    for name in bases.keys() - set(trained):
        from harbatch.pose.topdown import stored as networks

        read = networks.detector if name == "detector" else networks.estimator
        stored[_WEIGHTS[name]] = networks.to_bytes(read(bases[name]))
    return stored


def _keep_aside(folder: Folder, inputs: str) -> None:
    for name in (*_FILES, RUN):
        if files.stat(folder / name):
            folder.write_bytes(f"earlier/{inputs[:12]}/{name}", files.read_bytes(folder / name))


def _store(
    folder: Folder, stored: dict[str, bytes], metrics: dict[str, Any], settings: PoseTrainSettings
) -> None:
    from harbatch.formats import charts

    size_px = settings.detect_size if "detector" in metrics else None
    if size_px is None and settings.from_:
        size_px = packs.open_pack(settings.from_).detect_size_px
    folder.delete(*set(_WEIGHTS.values()) - stored.keys())
    for name, data in stored.items():
        folder.write_bytes(name, data)
    folder.write_bytes(CURVES, charts.curves(metrics))
    folder.write_json(METRICS, metrics)
    folder.write_json(packs.SPEC, {"format": tables.FORMAT, "detect_size": size_px})
    launching.drop_checkpoints(folder)


def _make_learner(device: str, threads: int) -> Any:
    from harbatch.stages.pose.worker import PartLearner  # only workers need torch

    return PartLearner(device, threads)
