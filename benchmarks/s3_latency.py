"""Extraction from and to S3 with 50 ms added to each request, beside the same work on a disk."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import boto3

import harbatch
from benchmarks.common import park
from tests.support import media, s3

DELAY_S = 0.05


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        s3.server("moto", name) as port,
        s3.Proxy(port, DELAY_S) as proxy,
    ):
        folder = Path(name)
        os.environ.update(s3.environment(proxy.server_port))
        pictures = park((1280, 720))
        short, long = (
            media.write(folder / "short.mp4", pictures[60:120]),
            media.write(folder / "long.mp4", pictures * 2),
        )
        (folder / "videos").mkdir()
        bucket = boto3.resource("s3").create_bucket(Bucket="archive")
        for n, video in enumerate([long] * 2 + [short] * 50):
            bucket.upload_file(shutil.copy(video, folder / f"videos/{n}.mp4"), f"videos/{n}.mp4")
        seconds = []
        for root in (name, "s3://archive"):
            started = time.perf_counter()
            frames = harbatch.extract(f"{root}/videos", f"{root}/out").new_frames
            seconds.append(time.perf_counter() - started)
        print(
            f"{frames:,} frames: {seconds[0]:.1f} s locally, {seconds[1]:.1f} s on S3: "
            f"{seconds[0] / seconds[1]:.1%} of the speed"
        )


if __name__ == "__main__":
    main()
