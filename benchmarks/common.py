"""What the benchmarks share. Run each from the project's root as `python -m benchmarks.NAME`."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from harbatch import downloads
from harbatch.demo.footage import PARK
from tests.support import media


class Measured(NamedTuple):
    result: Any
    seconds: float
    peak_mb: float


def measured(function: Callable[..., Any], *arguments: Any) -> Measured:
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, function, arguments).result()


def _measure(function: Callable[..., Any], arguments: tuple) -> Measured:
    started = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - started
    status = Path("/proc/self/status")  # getrusage's figure starts at the parent's
    peak_kb = (
        int(status.read_text().split("VmHWM:")[1].split()[0])
        if status.exists()
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    )
    return Measured(result, seconds, peak_kb / 1024)


def park(size: tuple[int, int]) -> list[np.ndarray]:
    """The demo's 230 pictures of two people, at 30 a second."""
    frames = media.read(downloads.fetch(PARK)[0])
    return [
        cv2.resize(media.picture(frame), size, interpolation=cv2.INTER_AREA) for frame in frames
    ]
