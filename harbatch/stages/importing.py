"""Other tools' files in; a dataset, or keypoints as `extract` writes them, out."""

import hashlib
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.formats import alphapose, mpose, openpose
from harbatch.formats.poses import MAX_FRAME, PoseVideo
from harbatch.settings import ImportSettings
from harbatch.skeleton import BODY25
from harbatch.stages import keypoints
from harbatch.stages.build import card as cards
from harbatch.stages.build.card import Card
from harbatch.stages.datasets import FLOAT64_KEYPOINTS
from harbatch.stages.outputs import KEYPOINTS
from harbatch.stages.summary import VideoSummary, summarise
from harbatch.storage import files, forgotten, sheets
from harbatch.storage.ledger import VIDEOS, Ledger
from harbatch.storage.runs import digest, running
from harbatch.storage.sources import video_id
from harbatch.tracking.linking import link

if TYPE_CHECKING:
    from harbatch.stages.train.importing import ImportedModel

MPOSE_FPS = 25.0  # the commonest of its sources' rates, which its arrays do not record
_SHARD_ROWS = 400_000


def import_(settings: ImportSettings) -> "Card | VideoSummary | ImportedModel":
    uri, classes = files.resolve(settings.path), None
    if settings.classes:
        listed = files.resolve(settings.classes)
        classes = mpose.class_names(listed, sheets.read_bytes(listed))
    if settings.format == "mpose":
        return _dataset(uri, classes, settings)
    if settings.format == "act":
        from harbatch.stages.train.importing import import_act  # the only format that needs torch

        return import_act(uri, classes or mpose.CLASSES, settings)
    if settings.fps is None:
        raise UsageError(
            f"--fps is required: {settings.format} files do not say their video's rate."
        )
    read = {"openpose": openpose.read, "alphapose": alphapose.read}[settings.format]
    return _keypoints(read(uri), settings, settings.fps)


def _dataset(uri: str, classes: list[str] | None, settings: ImportSettings) -> Card:
    fps = settings.fps or MPOSE_FPS
    imported = mpose.read(uri, settings.split, classes, fps)
    clips, fixed = imported.clips, {"format": "mpose", "split": settings.split, "fps": fps}
    with running(settings.out, "build", settings, fixed, cards.FILES) as run:
        content = hashlib.sha256(clips.keypoints.data).hexdigest()
        inputs = digest([content, clips.classes, *clips.sample_id, *clips.label, *clips.split])
        if run.is_up_to_date(inputs):
            return Card.read(run.folder)
        run.begin(inputs=inputs)
        schema, columns = tables.clips(clips.skeleton, mpose.FRAMES), dict(vars(clips))
        del columns["skeleton"], columns["classes"]
        columns["keypoints"] = clips.keypoints.astype(np.float32)
        if clips.keypoints.dtype == np.float64:  # the table's float32 would round them
            kind = pa.list_(pa.float64(), clips.keypoints[0].size)
            schema = schema.append(pa.field(FLOAT64_KEYPOINTS, kind))
            columns[FLOAT64_KEYPOINTS] = clips.keypoints.reshape(len(clips), -1)
        table, name = tables.from_columns(schema, columns), cards.clip_file(inputs, 0)
        run.folder.write_table(
            name, schema, (table.slice(n, 1024) for n in range(0, len(table), 1024))
        )
        card = Card.counted(
            zip(clips.label, clips.subject, clips.split, [1] * len(clips), strict=True),
            np.count_nonzero(clips.keypoints[..., 2], axis=(0, 1)) / clips.length.sum(),
            out=run.folder.uri,
            classes=clips.classes,
            skeleton=clips.skeleton.name,
            fps=fps,
            length=mpose.FRAMES,
            extraction=[_foreign(imported.layout, clips.skeleton.name)],
            files=[name],
            source="mpose",
            notes=[] if settings.fps else [f"MPOSE2021 records no frame rate: {fps:g} is assumed."],
        )
        card.write(run.folder)
        return card


def _foreign(estimator: str, skeleton: str) -> dict[str, Any]:
    """In place of the settings of an extraction."""
    return {
        "models": estimator,
        "skeleton": skeleton,
        "exact": False,
        "fps": None,
        "detect_size": None,
    }


def _keypoints(found: Iterable[PoseVideo], settings: ImportSettings, fps: float) -> VideoSummary:
    schema, fixed = tables.keypoints(BODY25), _foreign(settings.format, BODY25.name)
    with running(settings.out, "extract", settings, fixed, (KEYPOINTS, VIDEOS)) as run:
        ledger = Ledger(run.folder, {KEYPOINTS: schema})
        stamps = dict(
            zip(*(ledger.videos[name].to_pylist() for name in ("video_id", "stamp")), strict=True)
        )
        erased = {entry["video_id"] for entry in forgotten.read(run.folder)}
        rows: list[dict[str, Any]] = []
        parts: list[pa.Table] = []

        def commit() -> None:
            if not run.record:
                run.begin()
            if rows:
                ids = [row["video_id"] for row in rows]
                ledger.commit(
                    ids, {KEYPOINTS: parts}, lambda: pa.Table.from_pylist(rows, tables.VIDEOS)
                )
            rows.clear()
            parts.clear()

        video = None
        for video in found:
            row = _video_row(video, settings, fps)
            if row["video_id"] not in erased and stamps.get(row["video_id"]) != row["stamp"]:
                people = link(video.poses, fps, row["width"], row["height"])
                rows.append(row | {"poses": len(people), "tracks": len(np.unique(people.track_id))})
                parts.append(keypoints.to_table(people, row["video_id"], schema))
                if sum(map(len, parts)) >= _SHARD_ROWS:
                    commit()
        if video is None:
            example = {
                "openpose": "NAME_000000000000_keypoints.json",
                "alphapose": "alphapose-results.json",
            }
            raise UsageError(f"{settings.path} has no files such as {example[settings.format]}.")
        commit()
        return summarise(run.folder.uri, ledger.videos)


def _video_row(video: PoseVideo, settings: ImportSettings, fps: float) -> dict[str, Any]:
    frames = sorted(video.poses)
    joints = np.array([pose for frame in frames for pose in video.poses[frame]]).reshape(-1, 3)
    right, bottom = joints[:, :2].max(0, initial=0).tolist()
    if video.frames > MAX_FRAME or max(right, bottom) > 10**6 or 0 < max(right, bottom) <= 1.5:
        raise UsageError(
            f"{video.uri} reaches frame {video.frames - 1} and the point ({right:g}, {bottom:g}); "
            "expected frames counted from 0, and coordinates in pixels."
        )
    size = settings.size or f"{math.floor(right) + 1}x{math.floor(bottom) + 1}"
    width, height = map(int, size.lower().split("x"))
    stamp = digest([hashlib.sha256(joints.tobytes()).hexdigest(), frames, fps, size])
    return {
        "video_id": video_id(video.uri),
        "uri": files.printable(video.uri),
        "status": "ok",
        "frames": video.frames,
        "duration_s": video.frames / fps,
        "fps": fps,
        "width": width,
        "height": height,
        "speed": 1.0,
        "bytes": 0,
        "stamp": stamp,
        "fingerprint": stamp,
    }
