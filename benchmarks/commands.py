"""Seconds for each command, and for its Python function, on a small input and on one 100x as large.

python -m benchmarks.commands

The small input is four videos of 10 s with one person each. The function's time leaves out imports.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harbatch
from benchmarks.common import park
from tests.support import media, outputs

SMALL_VIDEOS = 4


def seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def command(*arguments: object) -> None:
    done = outputs.cli(*arguments)
    if done.returncode:
        raise SystemExit(done.stderr)


def cases(work: Path) -> dict[str, tuple]:
    """Each command's arguments and flags. Later ones read what earlier ones wrote."""
    keypoints, dataset, model, labels = (work / n for n in ("keypoints", "build", "train", "label"))
    found = {
        "build": ([keypoints], {"labels": "folders"}),
        "train": ([dataset], {"epochs": 2}),
        "eval": ([model, dataset], {"split": "train"}),
        "label": ([keypoints], {"model": model}),
        "export mpose": ([dataset], {}),
        "export pyskl": ([dataset], {}),
        "export onnx": ([model], {}),
        **{f"export {kind}": ([keypoints], {}) for kind in ("csv", "mot", "openpose")},
        **{f"export {kind}": ([labels], {}) for kind in ("vtt", "label-studio")},
        "import mpose": ([work / "export mpose/openpose/1"], {}),
        "import openpose": ([work / "export openpose/json"], {"fps": 30}),
    }
    found |= {f"report {path.name}": ([path], {}) for path in (keypoints, dataset, model, labels)}
    return found | {"status": ([labels], {})}


def measure(work: Path, videos: int, warm_up: bool = False) -> dict[str, tuple[float, float]]:
    kinds = outputs.ACTIONS
    people = {
        f"/{kinds[n % 3]}/{n}.mp4": [outputs.person(kinds[n % 3], 0, 10, seed=n)]
        for n in range(videos)
    }
    outputs.extraction(work / "keypoints", people)
    times = {}
    for name, (arguments, flags) in cases(work).items():
        verb, *format_ = name.split()[:1] if name.startswith("report") else name.split()
        first, second = (
            {} if verb == "status" else {"out": work / f"{name}{n}"} for n in ("", "2")
        )
        spelt = [part for key, value in (flags | first).items() for part in (f"--{key}", value)]
        function = getattr(harbatch, "import_" if verb == "import" else verb)
        if warm_up:
            function(*format_, *arguments, **flags | first)
            continue
        times[name] = (
            seconds(partial(command, verb, *format_, *arguments, *spelt)),
            seconds(partial(function, *format_, *arguments, **flags | second)),
        )
    return times


def on_video(work: Path) -> None:
    pictures = park((1280, 720))
    video = media.write(work / "clip.mp4", (pictures + pictures[::-1])[:300])
    extract = partial(command, "extract", video, "--out", work / "out")
    print(f"--help: {min(seconds(partial(command, '--help')) for _ in range(5)):.2f} s")
    print(
        f"extract, one 720p clip of 10 s: {seconds(extract):.1f} s; again: {seconds(extract):.1f} s"
    )
    for end in (0.1, 10):
        took = seconds(
            partial(command, "render", work / "out", "clip", "--end", end, "--out", work / "o.mp4")
        )
        print(f"render {end} s: {took:.1f} s")
    for every in (10, 0.1):
        took = seconds(
            partial(
                command,
                "export",
                "coco",
                work / "out",
                "--every",
                every,
                "--out",
                work / f"{every}",
            )
        )
        print(f"export coco, {10 / every:.0f} frames: {took:.1f} s", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        on_video(work := Path(name))
        measure(work / "imports", SMALL_VIDEOS, warm_up=True)
        small, large = (measure(work / str(n), n * SMALL_VIDEOS) for n in (1, 100))
    print("| | Command | Function | Command, 100x | Function, 100x |\n|---|---|---|---|---|")
    for case in small:
        print(f"| `{case}` |", " | ".join(f"{t:.2f}" for t in (*small[case], *large[case])), "|")


if __name__ == "__main__":
    main()
