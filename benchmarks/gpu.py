"""The GPU's path beside frame-by-frame inference of the same weights, and their agreement.

python -m benchmarks.gpu [VIDEO] [--workers N] [--seconds S]

It needs neither Ray nor PyAV, and no download but the rtm-s weights. Processes stand in for actors,
and OpenCV for the reader, which costs a colour conversion that `extract` does not make. Without a
VIDEO it draws two people in 720p.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from typing import Any

import cv2
import numpy as np
import torch

from harbatch.pose import cutting, loading
from harbatch.pose.onnx_function import OnnxFunction
from harbatch.pose.packs import PACKS
from harbatch.skeleton import COCO17
from harbatch.tracking.people import People
from harbatch.tracking.tracker import Tracker
from harbatch.video.frame import Frame
from tests.support import mannequins

PARITY_FRAMES = 30


class OneByOne(loading.OnTorch):
    """As peers work: fp32, crops made on the host, and a call for each frame and each person."""

    def __post_init__(self) -> None:
        self.cut = cutting.cut

    def of_onnx(self, model: Any, part: Any) -> Any:
        forward = OnnxFunction(model, self.device)

        @torch.no_grad()
        def network(images: np.ndarray) -> list[np.ndarray]:
            calls = [
                [y.cpu() for y in forward(torch.from_numpy(x[None]).to(self.device))]
                for x in images
            ]
            return [np.concatenate(output) for output in zip(*calls, strict=True)]

        return network


def frames(path: str) -> Iterator[Frame]:
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 2])
    fps = capture.get(cv2.CAP_PROP_FPS)
    for n in count():
        if (picture := capture.read()[1]) is None:
            return
        height, width = (side // 2 * 2 for side in picture.shape[:2])
        packed = cv2.cvtColor(picture[:height, :width], cv2.COLOR_BGR2YUV_I420)
        chroma = packed[height:].reshape(2, height // 2, width // 2)
        yield Frame(n, n / fps, width, height, [packed[:height], *chroma])


def rate(runtime: loading.OnTorch, path: str, seconds: float, together: Any = None) -> float:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    models, done = loading.load_on(runtime, PACKS["rtm-s"]), 0
    list(Tracker(models, COCO17, exact=runtime.exact).run(islice(frames(path), PARITY_FRAMES)))
    if together:
        together.wait(300)
    started = time.perf_counter()
    while True:
        for key, _ in Tracker(models, COCO17, exact=runtime.exact).run(frames(path)):
            if (elapsed := time.perf_counter() - started) > seconds:
                return (done + key.index) / elapsed
        done += key.index + 1


def work(device: str, *arguments: Any) -> float:
    return rate(loading.OnTorch(device, exact=device == "cpu"), *arguments)


def parity(device: str, path: str) -> float:
    def poses(runtime: loading.OnTorch) -> np.ndarray:
        tracker = Tracker(loading.load_on(runtime, PACKS["rtm-s"]), COCO17, exact=True)
        found = People.joined([p for _, p in tracker.run(islice(frames(path), PARITY_FRAMES))])
        return found.keypoints[np.lexsort((found.box[:, 0], found.frame))][..., :2]

    expected, found = poses(OneByOne("cpu", True)), poses(loading.OnTorch(device, device == "cpu"))
    return float(np.isclose(found, expected, atol=2).mean()) if len(found) == len(expected) else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?")
    parser.add_argument("--device", default="cuda", help="cpu only shows that this runs")
    parser.add_argument("--workers", type=int, default=min(8, max(1, (os.cpu_count() or 1) // 2)))
    parser.add_argument("--seconds", type=float, default=20)
    given, spawning = parser.parse_args(), multiprocessing.get_context("spawn")
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    with tempfile.TemporaryDirectory() as folder, spawning.Manager() as manager:
        if not (path := given.video):
            writer = cv2.VideoWriter(
                path := f"{folder}/drawn.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, (1280, 720)
            )
            for picture in mannequins.pictures(300):
                writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
            writer.release()
        print(f"{parity(given.device, path):.1%} of coordinates are within 2 pixels of the CPU's")
        plain = rate(OneByOne(given.device, True), path, given.seconds)
        print(f"frame by frame: {plain:,.0f} frames/s", flush=True)
        task = (work, given.device, path, given.seconds, manager.Barrier(given.workers))
        with ProcessPoolExecutor(given.workers, spawning) as pool:
            ours = sum(job.result() for job in [pool.submit(*task) for _ in range(given.workers)])
        print(f"harbatch, {given.workers} workers: {ours:,.0f} frames/s, {ours / plain:.1f}x")


if __name__ == "__main__":
    main()
