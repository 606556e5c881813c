"""Frames a second and peak memory of both readers on one thread: decoders [VIDEO...]."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import measured, park
from harbatch.errors import VideoError
from harbatch.video.opening import open_video
from tests.support import media


def read(path: Path, decoder: str) -> int:
    with path.open("rb") as file, open_video(file, decoder) as reader:
        return sum(frame.thumbnail is not None for frame in reader.frames())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(name) for name in sys.argv[1:]] or [
            media.write(Path(folder, f"{size[1]}p.mp4"), park(size) * 3, options={"crf": "23"})
            for size in ((640, 360), (1920, 1080))
        ]
        for path in paths:
            for decoder in ("pyav", "decord"):
                try:
                    frames, seconds, peak_mb = measured(read, path, decoder)
                    print(
                        f"{path.name} {decoder}: {frames / seconds:.0f} frames/s, {peak_mb:.0f} MB"
                    )
                except VideoError as error:
                    print(f"{path.name} {decoder}: {error}")


if __name__ == "__main__":
    main()
