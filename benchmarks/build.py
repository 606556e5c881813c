"""Keypoint rows a second that `build` turns into clips on one core, and its peak memory."""

import tempfile
from pathlib import Path

import numpy as np

import harbatch
from benchmarks.common import measured
from harbatch.stages.build import driver  # noqa: F401  (importing is not what is timed)
from tests.support import outputs

VIDEO_ROWS, SHARD_VIDEOS = 5000, 100


def build(keypoints: Path, labels: str, out: Path) -> int:
    card = harbatch.build(keypoints, labels, out, workers=0)
    return sum(map(card.count, ("train", "val", "test")))


def main() -> None:
    tracks = [outputs.person("wave", 0, VIDEO_ROWS / 30, seed=n) for n in range(SHARD_VIDEOS)]
    for track in tracks:
        track.keypoints[:] = np.round(track.keypoints * 16) / 16  # as extraction stores them
    with tempfile.TemporaryDirectory() as name:
        folder, uris = Path(name), []
        for rows in (10**6, 10**7):
            while len(uris) * VIDEO_ROWS < rows:
                shard = [f"/class-{n % 10}/{len(uris) + n}.mp4" for n in range(SHARD_VIDEOS)]
                outputs.extraction(
                    folder / "keypoints", {u: [t] for u, t in zip(shard, tracks, strict=True)}
                )
                uris += shard
            events = [f"{uri},{n % 2},60,65\n" for n, uri in enumerate(uris)]
            (folder / "events.csv").write_text("".join(["video,label,start_s,end_s\n", *events]))
            for kind, labels in (
                ("every row labelled", "folders"),
                ("5 s of each video", f"{name}/events.csv"),
            ):
                clips, seconds, peak_mb = measured(
                    build, folder / "keypoints", labels, folder / f"{kind}{rows}"
                )
                print(
                    f"{rows:,} rows, {kind}: {clips:,} clips, {rows / seconds:,.0f} "
                    f"rows/s, {peak_mb:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
