"""AP and speed of every pack that is at hand, and the share of its time that a decoder takes.

python -m benchmarks.packs COCO.json IMAGES [FOLDER...]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from unittest.mock import patch

import harbatch
from harbatch.pose import openpose, posenet
from harbatch.stages import packs


def main() -> None:
    annotations, images, *folders = sys.argv[1:]
    names = [name for name, state, _ in packs.listing() if state == "ready"] + folders
    runs = [{"models": "rtm-s", "exact": True}, {"models": "rtm-s", "detect_size": 640}]
    spent: list[float] = []

    def timed(decode: Callable) -> Callable:
        def run(*arguments: object) -> object:
            started = time.perf_counter()
            result = decode(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return run

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(openpose, "decode", timed(openpose.decode)),
        patch.object(posenet, "decode", timed(posenet.decode)),
    ):
        for settings in runs + [{"models": name} for name in names]:
            spent.clear()
            found = harbatch.pose_eval(annotations, images, f"{folder}/r.json", **settings)
            share = (
                f", {sum(spent) / len(spent) * found.images_per_second:.0%} decoding"
                if spent
                else ""
            )
            scores = "AP {ap:.3f}, {ap_50:.3f} at 0.5".format(**found.scores)
            print(
                f"{settings}: {scores}, {found.images_per_second:.1f} images/s{share}", flush=True
            )


if __name__ == "__main__":
    main()
