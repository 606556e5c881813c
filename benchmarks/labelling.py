"""Labelling speed from keypoints and from video, and the report of a million segments.

python -m benchmarks.labelling [--keras PYTHON_WITH_TENSORFLOW] [keypoints] [video] [report]
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import harbatch
from benchmarks.common import park
from tests.support import media, outputs


def timed(function: Callable, *arguments: object, **settings: object) -> float:
    started = time.perf_counter()
    function(*arguments, **settings)
    return time.perf_counter() - started


def from_keypoints(work: Path) -> float:
    people = {f"/{n}.mp4": [outputs.person("wave", 0, 100, seed=n)] for n in range(100)}
    for shard in range(2):
        outputs.extraction(
            work / "many", {f"/{shard}{uri}": track for uri, track in people.items()}
        )
    seconds = timed(harbatch.label, work / "many", work / "model", work / "labels")
    return pq.read_table(work / "labels/windows").num_rows / seconds


def from_video(work: Path) -> None:
    first = media.write(work / "videos/0.mp4", park((1280, 720)))
    for n in range(1, 10):
        shutil.copy(first, work / f"videos/{n}.mp4")
    alone = timed(harbatch.extract, work / "videos", work / "extracted")
    both = timed(harbatch.label, work / "videos", work / "model", work / "labelled")
    print(f"from video: {both:.1f} s, against {alone:.1f} s for extraction alone")


def report(work: Path) -> None:
    people = {f"/{n}.mp4": [outputs.person("wave", 0, 2)] for n in range(1000)}
    harbatch.label(outputs.extraction(work / "short", people), work / "model", work / "million")
    (path,) = work.glob("million/segments/*")
    table, random = pa.concat_tables([pq.read_table(path)] * 1000), np.random.default_rng(0)
    starts = np.repeat(np.arange(1000) / 500, len(table) // 1000)
    changed = {
        "start_s": starts,
        "end_s": starts + 1,
        "confidence": random.random(len(table), np.float32),
    }
    for name, values in changed.items():
        table = table.set_column(
            table.column_names.index(name), table.field(name), pa.array(values)
        )
    pq.write_table(table, path)
    seconds = timed(harbatch.report, work / "million")
    size_mb = (work / "million/report.html").stat().st_size / 2**20
    print(f"report of {len(table):,} segments: {seconds:.1f} s, {size_mb:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["keypoints", "video", "report"])
    parser.add_argument("--keras")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        outputs.extraction(
            work / "few", {f"/{a}/v.mp4": [outputs.person(a)] for a in outputs.ACTIONS}
        )
        harbatch.build(work / "few", "folders", work / "set")
        harbatch.train(work / "set", work / "model", epochs=50)
        if "keypoints" in arguments.parts:
            print(f"from keypoints: {from_keypoints(work):,.0f} windows/s", flush=True)
        if arguments.keras:
            command = [arguments.keras, "-P", Path(__file__).with_name("keras_act.py"), "predict"]
            rate = float(subprocess.run(command, capture_output=True, check=True).stdout)
            print(f"Keras, on features in memory: {rate:,.0f} windows/s", flush=True)
        if "video" in arguments.parts:
            from_video(work)
        if "report" in arguments.parts:
            report(work)


if __name__ == "__main__":
    main()
