"""One long video, cut into ranges on all cores and uncut on one: long_video [MINUTES].

The video is the demo's scene every 100 s, after which its first picture stays. So someone is in
view across every cut, and others come and go. It is small and slow, to keep the uncut run short.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

import harbatch
from benchmarks.common import park
from harbatch.stages.extract import driver
from tests.support import media

FPS = 10


def main() -> None:
    frames = round(float(sys.argv[1] if sys.argv[1:] else 60) * 60 * FPS)
    scene = park((448, 252))[:150:3]
    cycle = scene + scene[::-1] + scene[:1] * 873
    with tempfile.TemporaryDirectory() as folder:
        video = media.write(
            Path(folder, "v.mp4"), [cycle[n % len(cycle)] for n in range(frames)], fps=FPS
        )
        found = []
        for name, range_frames, workers in (
            ("cut", driver.RANGE_FRAMES, None),
            ("uncut", 10**9, 1),
        ):
            started, _ = time.perf_counter(), psutil.cpu_percent()
            with patch.object(driver, "RANGE_FRAMES", range_frames):
                harbatch.extract(video, Path(folder, name), workers=workers, detect_size=256)
            found.append(harbatch.read_keypoints(Path(folder, name), video))
            print(
                f"{name}: {time.perf_counter() - started:.0f} s, cores "
                f"{psutil.cpu_percent():.0f}% busy, "
                f"{len(found[-1]):,} rows in {len(set(found[-1].track_id))} tracks",
                flush=True,
            )
    same = [
        name
        for name, column in vars(found[0]).items()
        if np.array_equal(column, getattr(found[1], name))
    ]
    print("identical columns:", ", ".join(same))


if __name__ == "__main__":
    main()
