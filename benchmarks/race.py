"""Extraction beside rtmlib, on the same weights, videos and cores, in one run.

python -m benchmarks.race [VIDEO...]

Without videos it takes the demo's. Every side has one process for each core, and start-up is left
out. Quality is the recall, over OKS 0.5 to 0.95, of the confident poses of `extract --exact`.
"""

import io
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from harbatch import downloads
from harbatch.demo.footage import LAB, PARK
from harbatch.pose import boxes, loading
from harbatch.pose.packs import PACKS
from harbatch.skeleton import COCO17, COCO_SIGMAS
from harbatch.tracking.people import People
from harbatch.tracking.tracker import Tracker
from harbatch.video.opening import open_video

FRAMES = 120
SCORED_EVERY = 7
Poses = dict[int, np.ndarray]  # (people, 17, 2 or 3), by frame


def decoded(path: Path) -> Iterator:
    with path.open("rb") as file, open_video(file) as reader:
        yield from islice(reader.frames(), FRAMES)


def decoding() -> Callable[[Path, int], Poses]:
    return lambda path, count: {f.index: np.zeros((0, 17, 2)) for f in islice(decoded(path), count)}


def harbatch() -> Callable[[Path, int], Poses]:
    models = loading.load(PACKS["rtm-s"], "cpu", exact=False)

    def run(path: Path, count: int) -> Poses:
        spans = list(Tracker(models, COCO17).run(islice(decoded(path), count)))
        found = People.joined([people for _, people in spans])
        return {n: found.keypoints[found.frame == n] for n in range(spans[-1][0].index + 1)}

    return run


def rtmlib(detect_every: int) -> Callable[[Path, int], Poses]:
    import rtmlib as peer

    detector, estimator = map(str, PACKS["rtm-s"].fetch())
    parts = {"det_class": "YOLOX", "det": detector, "det_input_size": (416, 416)}
    parts |= {"pose_class": "RTMPose", "pose": estimator, "pose_input_size": (192, 256)}
    with redirect_stdout(io.StringIO()):
        tracker = peer.PoseTracker(
            partial(peer.Custom, **parts), detect_every, False, backend="openvino"
        )

    def run(path: Path, count: int) -> Poses:
        tracker.reset()
        capture, found = cv2.VideoCapture(str(path)), {}
        stretch = next(decoded(path)).width / capture.get(cv2.CAP_PROP_FRAME_WIDTH)
        while len(found) < count and (picture := capture.read()[1]) is not None:
            found[len(found)] = np.reshape(tracker(picture)[0], (-1, 26, 2))[:, :17] * (stretch, 1)
        return found

    return run


SIDES = {
    "decoding alone": decoding,
    "harbatch": harbatch,
    "rtmlib, detecting on every frame": partial(rtmlib, 1),
    "rtmlib, on every tenth": partial(rtmlib, 10),
}


def timed(side: str, path: Path, core: int) -> tuple[float, Poses]:
    os.sched_setaffinity(0, {core})
    cv2.setNumThreads(1)
    run = SIDES[side]()
    run(path, 2)
    started = time.perf_counter()
    found = run(path, FRAMES)
    return len(found) / (time.perf_counter() - started), found


def reference(path: Path) -> People:
    models = loading.load(PACKS["rtm-s"], "cpu", exact=True, threads=os.cpu_count() or 1)
    scored = islice(decoded(path), 0, None, SCORED_EVERY)
    spans = (next(Tracker(models, COCO17, exact=True).run([frame])) for frame in scored)
    people = People.joined([found for _, found in spans])
    return people[people.score > 0.6]


def recall(found: Poses, truth: People) -> float:
    best = []
    for frame, box, joints in zip(truth.frame, truth.box, truth.keypoints, strict=True):
        squares = np.square(found[frame][..., :2] - joints[:, :2]).sum(-1)
        alike = np.exp(-squares / (8 * 0.53 * boxes.areas(box) * COCO_SIGMAS**2))
        best.append(alike[:, joints[:, 2] > 0.3].mean(1).max(initial=0))
    return float(np.mean(np.array(best)[:, None] >= np.linspace(0.5, 0.95, 10)))


def main() -> None:
    cores, ratios = sorted(os.sched_getaffinity(0)), []
    for path in [Path(name) for name in sys.argv[1:]] or downloads.fetch(PARK, LAB[0]):
        truth, rates = reference(path), []
        print(path.name)
        for side in SIDES:
            with multiprocessing.get_context("spawn").Pool(len(cores)) as pool:
                runs = pool.starmap(timed, [(side, path, core) for core in cores], 1)
            rates.append(sum(rate for rate, _ in runs))
            quality = f", recall {recall(runs[0][1], truth):.3f}" * (len(rates) > 1)
            print(
                f"  {side}: {rates[-1]:,.1f} frames/s{quality}, "
                f"{rates[-1] / rates[0]:.1%} of decoding",
                flush=True,
            )
        ratios.append(rates[1] / rates[-1])
    print(f"{np.exp(np.log(ratios).mean()):.2f}x rtmlib at its fastest")


if __name__ == "__main__":
    main()
