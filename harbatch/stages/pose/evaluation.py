"""A pack's OKS precision and recall on still images, through pycocotools."""

import io
import json
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from harbatch import progress
from harbatch.cluster.pool import open_pool
from harbatch.errors import UsageError
from harbatch.formats.coco_reading import CocoPeople, read_image
from harbatch.pose import loading, nms
from harbatch.pose.interfaces import PoseModels
from harbatch.settings import Compute, PoseEvalSettings
from harbatch.stages import packs
from harbatch.storage import files
from harbatch.storage.single_file import writing_own
from harbatch.video.frame import Frame

_MEASURES = ("", "_50", "_75", "_medium", "_large")
_OURS = b"[ \t\n"  # JSON has no comments, so this spacing marks a file as ours to replace


@dataclass(frozen=True)
class PoseScores:
    out: str
    scores: dict[str, float | None]  # ap, ap_50 and so on to ar_large; None with no such people
    images: int
    images_per_second: float
    used: str

    def __str__(self) -> str:
        lines = [
            "    " + "".join(f"{t:>8}" for t in ("all", "at 0.5", "at 0.75", "medium", "large"))
        ]
        for kind in ("ap", "ar"):
            values = (self.scores[kind + measure] for measure in _MEASURES)
            lines.append(
                f"{kind.upper():4}"
                + "".join(f"{'-':>8}" if v is None else f"{v:8.3f}" for v in values)
            )
        speed = f"{self.images:,} images, {self.images_per_second:.1f} a second, on {self.used}"
        return "\n".join([*lines, speed, f"Results: {self.out}"])


def evaluate(settings: PoseEvalSettings) -> PoseScores:
    pack, truth = packs.open_pack(settings.models), CocoPeople(settings.annotations)
    if not any(image.joints.any() for image in truth.images):
        raise UsageError(f"{truth.uri} has no labelled keypoint to score against.")
    packs.check_runs_on(pack, settings.device)
    folder, out = files.resolve(settings.images), files.resolve(settings.out)
    with (
        open_pool(
            Compute(device=settings.device, workers=0), can_use_gpu=pack.runs_on_cuda
        ) as pool,
        writing_own(out, _OURS) as file,
        progress.bar("pose eval") as show,
    ):
        models = loading.load(
            pack,
            pool.device,
            exact=settings.exact,
            detect_size_px=settings.detect_size,
            threads=pool.threads,
        )
        # Like shapes together, and the first of each not timed: it pays for compiling.
        order = sorted(enumerate(truth.images), key=lambda item: np.divide(*item[1].size or (1, 1)))
        found, seconds, shape = [], 0.0, None
        for done, (number, image) in enumerate(order):
            frame = read_image(folder, image)
            if shape != (shape := round(64 * np.log(frame.width / frame.height))):
                _people(models, Frame(**vars(frame)))
            started = time.perf_counter()
            found += [{"image_id": number, "category_id": 1, **p} for p in _people(models, frame)]
            seconds += time.perf_counter() - started
            show(done / len(order), f"{done:,} of {len(order):,} images")
        named = (
            {**p, "image_id": truth.ids[p["image_id"]], "category_id": truth.category_id}
            for p in found
        )
        file.write(_OURS + ",\n".join(map(json.dumps, named)).encode() + b"]\n")
    used = f"{pool.device} with {pool.threads} threads ({models.precision})"
    return PoseScores(out, _scores(truth, found), len(order), len(order) / seconds, used)


def _people(models: PoseModels, frame: Frame) -> list[dict[str, Any]]:
    (boxes,) = models.detect([frame])
    if not len(boxes):
        return []
    poses = models.estimate([frame] * len(boxes), boxes[:, :4])
    scores = boxes[:, 4] * poses[:, :17, 2].mean(1)
    return [
        {
            "keypoints": poses[n, :17].astype(float).round(3).ravel().tolist(),
            "score": float(scores[n]),
        }
        for n in nms.distinct(poses, boxes, scores)
    ]


def _scores(truth: CocoPeople, found: list[dict[str, Any]]) -> dict[str, float | None]:
    names = [kind + measure for kind in ("ap", "ar") for measure in _MEASURES]
    if not found:
        return dict.fromkeys(names, 0.0)
    with redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = truth.for_scoring()
        coco.createIndex()
        scoring = COCOeval(coco, coco.loadRes(found), "keypoints")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return {
        name: None if v < 0 else v for name, v in zip(names, scoring.stats.tolist(), strict=True)
    }
