"""The top-down model: its detector's size and speed, and a pack distilled from rtm-s.

python -m benchmarks.top_down [WEIZMANN WORK] [--steps N]

WEIZMANN holds CLASS/PERSON_*.avi. Every third person is held out. A rerun continues in WORK.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import harbatch
from harbatch.pose.loading import OnCpu
from harbatch.pose.topdown import yolov3
from harbatch.pose.topdown.darknet import Darknet

DETECTORS = {
    "YOLOv3": ("darknet53", False, False),
    "with a separable head": ("darknet53", False, True),
    "separable throughout": ("darknet53", True, True),
    "ResNet-18 with a separable head": ("resnet18", False, True),
}
VARIANTS = {
    "whole": {},
    "no-transformer": {"no_transformer": True},
    "no-hard-mining": {"no_hard_mining": True},
    "neither": {"no_transformer": True, "no_hard_mining": True},
}


def detectors() -> None:
    """At 416x416 with COCO's 80 classes, on one core."""
    image = np.zeros((1, 416, 416, 3), np.uint8)
    for name, (backbone, deep, head) in DETECTORS.items():
        layers = yolov3.layers_of(
            backbone, separable_backbone=deep, separable_head=head, classes=80
        )
        module = Darknet(layers).eval()
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            module(torch.from_numpy(image))
        (network := OnCpu(1, exact=True).of_module(module, (64, 64)))(image)
        started = time.perf_counter()
        network(image.repeat(3, 0))
        print(
            f"{name}: {sum(p.numel() for p in module.parameters()) / 1e6:.1f} million parameters, "
            f"{counter.get_total_flops() / 1e9:.1f} GFLOP, "
            f"{(time.perf_counter() - started) / 3e-3:.0f} ms",
            flush=True,
        )


def distil(videos: list[Path], work: Path, steps: int, variants: list[str]) -> None:
    people = sorted({video.stem.split("_")[0] for video in videos})
    unseen = [video for video in videos if video.stem.split("_")[0] in people[2::3]]
    harbatch.extract(videos, work / "keypoints")
    for name, chosen, every in (("train", set(videos) - set(unseen), 0.08), ("test", unseen, 0.3)):
        if not (work / name / "annotations.json").exists():
            harbatch.export(
                "coco", work / "keypoints", work / name, video=sorted(chosen), every=every
            )
    train, test = (
        (work / name / "annotations.json", work / name / "images") for name in ("train", "test")
    )
    # These people are 70 pixels tall, in pictures of 180x144.
    sizes = {"detect_size": 192, "crop_size": "128x96", "batch": 8}
    harbatch.pose_train(*train, work / "detector", part="detector", steps=steps // 2, **sizes)
    for name in variants:
        started = time.perf_counter()
        settings = {
            "part": "estimator",
            "from_": work / "detector",
            "steps": steps,
            **VARIANTS[name],
        }
        harbatch.pose_train(*train, work / name, **settings, **sizes)
        minutes = (time.perf_counter() - started) / 60
        scores = harbatch.pose_eval(*test, work / f"{name}.json", models=work / name)
        print(f"{name}, trained in {minutes:.1f} minutes:\n{scores}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    if arguments.folders:
        videos, work = arguments.folders
        distil(sorted(videos.glob("*/*.avi")), work, arguments.steps, arguments.variants)
    else:
        detectors()


if __name__ == "__main__":
    main()
