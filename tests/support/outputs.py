"""Reading outputs as a user would, and making keypoint tables without running a network."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harbatch import tables
from harbatch.settings import ExtractSettings
from harbatch.skeleton import BODY25, COCO17, convert
from harbatch.stages.extract.driver import fixed_settings
from harbatch.stages.keypoints import to_table
from harbatch.storage.ledger import Ledger
from harbatch.storage.runs import running
from harbatch.storage.sources import video_id
from harbatch.tracking.people import People

COMMAND = [sys.executable, "-m", "harbatch"]
ACTIONS = ("squat", "walk", "wave")
# Facing the camera, one unit tall, with the feet at the origin.
_LEFT = [(0.02, -0.95), (0.05, -0.93), (0.12, -0.8), (0.16, -0.63), (0.17, -0.47)]
_LEFT += [(0.07, -0.5), (0.08, -0.27), (0.08, -0.03)]
STANDING = np.array([(0, -0.93), *((side * x, y) for x, y in _LEFT for side in (1, -1))])


def cli(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def videos(out):
    rows = pq.read_table(Path(out, "videos")).to_pylist()
    by_name = {Path(row["uri"]).name: row for row in rows}
    assert len(by_name) == len(rows)
    return by_name


def rows(out, table="keypoints"):
    """Each video's rows, by file name, without what depends on its folder."""
    names = {row["video_id"]: name for name, row in videos(out).items()}
    found = {name: [] for name in names.values()}
    for row in pq.read_table(Path(out, table)).to_pylist():
        row.pop("uri", None)
        found[names[row.pop("video_id")]].append(row)
    return found


def person(action="stand", start_s=0, end_s=4, *, fps=30, track=0, x=200, height=200, seed=0):
    """A stick figure that stands, waves, walks or squats."""
    frames = np.arange(round(start_s * fps), round(end_s * fps), dtype=np.int32)
    times = frames / fps
    swing = np.sin(times * 6 + seed)[:, None]
    points = np.tile(STANDING, (len(frames), 1, 1))
    if action == "wave":
        points[:, [7, 9], 1] -= [0.2, 0.55]
        points[:, [7, 9], 0] += swing * [0.05, 0.15]
    elif action == "walk":
        points[:, 13:, 0] += swing * [0.1, -0.1, 0.2, -0.2]
        points[..., 0] += 0.5 * (times[:, None] - start_s)
    elif action == "squat":
        points[:, :13, 1] += 0.15 * (1 + swing)
    points = points * height + (x, 400) + np.random.default_rng(seed).normal(0, 0.5, points.shape)
    joints = np.dstack([points, np.full(points.shape[:2], 0.9)]).astype(np.float32)
    return People(
        frame=frames,
        time_s=times,
        track_id=np.full(len(frames), track, np.int32),
        box=np.hstack([points.min(1), points.max(1)]).astype(np.float32),
        score=np.full(len(frames), 0.9, np.float32),
        keypoints=convert(joints, COCO17, BODY25),
        interpolated=np.zeros(len(frames), bool),
    )


def extraction(out, people_by_uri, **facts):
    """Adds one shard to an output of `extract`. `facts` override columns of `videos`."""
    settings = ExtractSettings(sources=["none"], out=str(out))
    schema, parts, listed = tables.keypoints(BODY25), [], []
    for uri, tracks in people_by_uri.items():
        people = People.joined([People.empty(25), *tracks])
        people = people[np.lexsort((people.track_id, people.frame))]
        fps = round(people.frame[-1] / people.time_s[-1], 3) if len(people) else 30
        frames = int(people.frame.max(initial=29)) + 1
        parts.append(to_table(people, video_id(uri), schema))
        row = {"video_id": video_id(uri), "uri": uri, "status": "ok", "frames": frames, "fps": fps}
        row |= {"duration_s": frames / fps, "width": 1000, "height": 500, "speed": 1.0, "bytes": 1}
        row |= {"tracks": len(set(people.track_id)), "poses": len(people)}
        listed.append(row | {"stamp": str(len(people)), "fingerprint": video_id(uri)} | facts)
    with running(str(out), "extract", settings, fixed_settings(settings), ()) as run:
        run.begin()
        Ledger(run.folder, {"keypoints": schema}).commit(
            [row["video_id"] for row in listed],
            {"keypoints": parts},
            lambda: pa.Table.from_pylist(listed, tables.VIDEOS),
        )
    return out
