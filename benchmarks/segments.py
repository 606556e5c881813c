"""Segments of unseen people, in videos made by joining clips and tiling them side by side.

    python -m benchmarks.segments CLIPS WORK [--event CLASS] [--novel CLASS...]

CLIPS holds CLASS/PERSON_*.avi of one size at 25 frames a second, as the Weizmann set does. A third
of the people are unseen in each of three folds. It scores all classes; one class annotated alone;
and `unknown`, for classes that were left out of training.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import harbatch
from harbatch.formats.spreadsheet import csv_bytes
from tests.support import media

FPS, HEADER = 25, ("video", "label", "start_s", "end_s", "track_id", "subject")


def compose(clips: list[Path], out: Path) -> list[tuple]:
    """Writes two tiles of clips in a seeded order. Returns each clip's tile and frames."""
    tiles, placed = ([], []), []
    for clip in random.Random(0).sample(clips, len(clips)):
        tile = int(len(tiles[1]) < len(tiles[0]))
        pictures = [media.picture(frame) for frame in media.read(clip)]
        placed.append((clip, tile, len(tiles[tile]), len(tiles[tile]) + len(pictures)))
        tiles[tile].extend(pictures)
    blank = np.full_like(tiles[0][0], 128)
    if not out.exists():
        count = max(map(len, tiles))
        media.write(
            out,
            [np.hstack([t[n] if n < len(t) else blank for t in tiles]) for n in range(count)],
            fps=FPS,
        )
    return placed


def truth_of(placed: list[tuple], video: Path, keypoints: Path) -> list[tuple]:
    """A clip's person is the track that is in its tile for longest."""
    people, middle = harbatch.read_keypoints(keypoints, video), media.read(placed[0][0])[0].width
    tiles, rows = people.box[:, [0, 2]].mean(1) > middle, []
    for clip, tile, first, end in placed:
        tracks = people.track_id[(tiles == tile) & (people.frame >= first) & (people.frame < end)]
        rows.append(
            (
                video.name,
                clip.parent.name,
                first / FPS,
                end / FPS,
                np.bincount(tracks).argmax(),
                person(clip),
            )
        )
    return rows


def person(clip: Path) -> str:
    return clip.stem.split("_")[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clips", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--event", default="bend")
    parser.add_argument("--novel", nargs="+", default=["bend", "jack", "side"])
    arguments = parser.parse_args()
    work, clips = arguments.work, sorted(arguments.clips.glob("*/*.avi"))
    people, keypoints = sorted({person(clip) for clip in clips}), work / "keypoints"
    videos = [work / f"videos/{n}.mp4" for n in range(3)]
    placed = [
        compose([c for c in clips if person(c) in people[n::3]], v) for n, v in enumerate(videos)
    ]
    harbatch.extract(videos, keypoints)
    truths = [truth_of(*pair, keypoints) for pair in zip(placed, videos, strict=True)]

    def trial(name: str, fold: int, classes: set[str], judged: set[str]) -> dict:
        folder = work / f"{name}{fold}"
        folder.mkdir(exist_ok=True)
        seen = [
            row for n, rows in enumerate(truths) if n != fold for row in rows if row[1] in classes
        ]
        (folder / "seen.csv").write_bytes(csv_bytes([HEADER, *seen]))
        unseen = [
            row if row[1] in judged else (row[0], "background", *row[2:]) for row in truths[fold]
        ]
        (folder / "unseen.csv").write_bytes(csv_bytes([HEADER, *unseen]))
        harbatch.build(
            keypoints, folder / "seen.csv", folder / "set", test=0, val=0.15 * (len(classes) > 1)
        )
        harbatch.train(folder / "set", folder / "model")
        harbatch.label(keypoints, folder / "model", folder / "labels")
        return harbatch.eval(folder / "labels", labels=folder / "unseen.csv").metrics

    every, totals = {clip.parent.name for clip in clips}, Counter()
    for fold in range(3):
        found = trial("all", fold, every, every)
        print(
            f"fold {fold}: F1 {found['f1']}, frame accuracy {found['frame_accuracy']:.3f}",
            flush=True,
        )
    for fold in range(3):
        found = trial("one", fold, {arguments.event}, {arguments.event})
        totals.update(found["per_class"][arguments.event] | {"hours": found["hours"]})
    print(
        "one class: {found} of {events} found, {false_alarms} false alarms in {hours:.3f} h".format(
            **totals
        ),
        flush=True,
    )

    seconds = Counter()
    for fold in range(3):
        trial("open", fold, every - set(arguments.novel), every)
        segments = pq.read_table(work / f"open{fold}/labels/segments").to_pylist()
        for video, label, start_s, end_s, track, _ in truths[fold]:
            for s in (s for s in segments if s["uri"].endswith(video) and s["track_id"] == track):
                shared = max(0, min(end_s, s["end_s"]) - max(start_s, s["start_s"]))
                seconds[
                    label if label in arguments.novel else "known classes", s["label"] == "unknown"
                ] += shared
    for name in ("known classes", *arguments.novel):
        print(
            f"{name}: unknown for "
            f"{seconds[name, True] / (seconds[name, True] + seconds[name, False]):.0%} of the time"
        )


if __name__ == "__main__":
    main()
