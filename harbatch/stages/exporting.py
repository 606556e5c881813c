"""Any stage's output in; other tools' files out."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Any

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.formats import coco, flat_csv, mot, mpose, openpose, pyskl, segment_files
from harbatch.formats.spreadsheet import csv_bytes
from harbatch.settings import ExportSettings
from harbatch.stages import datasets
from harbatch.stages.build.card import Card
from harbatch.stages.extraction import Extraction, Video, find_videos
from harbatch.stages.keypoints import InOrder
from harbatch.stages.label.labelling import Labels
from harbatch.stages.stored_model import StoredModel
from harbatch.storage import files
from harbatch.storage.folder import WORK, Folder
from harbatch.storage.runs import read_run, running
from harbatch.tracking.spans import thinned
from harbatch.video.opening import open_video

_MANIFEST = f"{WORK}/exported.json"
_WRITES = {
    "mpose": (*mpose.ARRAYS, "1.txt", mpose.CLASS_FILE),
    "pyskl": ("annotations.pkl", "label_map.txt"),
    "mmaction2": ("annotations.pkl", "label_map.txt"),
    "openpose": ("json",),
    "coco": ("images", "annotations.json"),
    "mot": ("tracks",),
    "csv": ("keypoints.csv", "segments.csv"),
    "vtt": ("subtitles",),
    "label-studio": ("tasks.json",),
}


@dataclass(frozen=True)
class Exported:
    out: str
    files: list[str]

    def __str__(self) -> str:
        return f"Wrote {len(self.files):,} files to {self.out}" + "".join(
            f"\n  {n}" for n in self.files[-6:]
        )


class _Target:
    """Remembers what it writes, so that a later export can remove what no longer belongs."""

    def __init__(self, folder: Folder, foreign: set[str]) -> None:
        self._folder, self._foreign = folder, foreign
        self.names: list[str] = []

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        self._take(name)
        return self._folder.writing(name, durable=False)

    def _take(self, name: str) -> None:
        if (uri := self._folder / name) in self._foreign:
            raise UsageError(f"{uri} exists, and harbatch did not write it. Move it away.")
        self.names.append(name)

    def write_all(self, contents: Iterable[tuple[str, bytes]]) -> None:
        remaining = iter(contents)
        with ThreadPoolExecutor(16) as threads:
            each: Any = threads.map if files.is_s3(self._folder.uri) else map
            while batch := list(itertools.islice(remaining, 64)):
                for name, _ in batch:
                    self._take(name)
                list(each(lambda item: self._folder.write_bytes(item[0], item[1], False), batch))


def export(settings: ExportSettings) -> Exported:
    out, kind = settings.out, settings.format
    if kind == "onnx":
        return _export_model(settings)
    source = _open(kind, Folder(settings.path))
    layout = settings.layout or "openpose"
    if isinstance(source, Card) and kind == "mpose":
        if source.length != mpose.FRAMES:
            raise UsageError(
                f"{source.out} has clips of {source.length} frames; MPOSE2021's have 30."
            )
        layout = settings.layout or source.extraction[0]["models"]
        if layout not in mpose.LAYOUTS:
            layout = "openpose" if source.skeleton == "body25" else "posenet"
        out = Folder(out) / f"{layout}/1"
    videos = source.find(settings.video) if isinstance(source, Extraction) else []

    with running(out, "export", settings, {"format": kind}, _WRITES[kind]) as run:
        run.begin()
        earlier = run.folder.read_json(_MANIFEST) or []
        # A killed export could not list what it wrote, so then nothing can be told apart.
        places = () if run.earlier.get("state") == "running" else _WRITES[kind]
        there = {entry.uri for place in places for entry in files.walk(run.folder / place)}
        target = _Target(run.folder, there - {run.folder / name for name in earlier})
        try:
            if isinstance(source, Extraction):
                _export_keypoints(source, videos, settings, target)
            elif isinstance(source, Labels):
                _export_labels(source, settings, target)
            elif kind == "mpose":
                clips = datasets.Datasets.open([source.out]).read(as_imported=True)
                target.write_all(mpose.write(clips, layout, keep_ids=source.source == "mpose"))
            else:
                names = "".join(f"{name}\n" for name in source.classes).encode()
                target.write_all(
                    zip(
                        _WRITES[kind],
                        (pyskl.write(datasets.read_clips(source.out, None)), names),
                        strict=True,
                    )
                )
            run.folder.delete(*set(earlier) - set(target.names))
            earlier = []
        finally:
            run.folder.write_json(_MANIFEST, sorted({*earlier, *target.names}))
        return Exported(run.folder.uri, target.names)


def _open(kind: str, folder: Folder) -> Card | Extraction | Labels:
    if kind in ("mpose", "pyskl", "mmaction2"):
        return Card.read(folder)
    if kind in ("vtt", "label-studio") or (kind == "csv" and read_run(folder)["stage"] == "label"):
        return Labels.open(folder.uri)
    return Extraction.open(folder.uri)


def _export_model(settings: ExportSettings) -> Exported:
    from harbatch.formats import onnx_model  # the only format that needs torch

    stored, name = StoredModel.read(settings.path), "model.onnx"
    with running(settings.out, "export", settings, {"format": "onnx"}, [name]) as run:
        run.begin(weights={"model": stored.sha256})
        run.folder.write_bytes(name, onnx_model.write(stored.load("cpu")))
        return Exported(run.folder.uri, [name])


def _export_keypoints(
    extraction: Extraction, videos: list[Video], settings: ExportSettings, target: _Target
) -> None:
    skeleton, names = extraction.skeleton, _file_names(videos)
    by_video = extraction.people(videos)
    if settings.format == "csv":
        with target.writing("keypoints.csv") as file:
            file.write(flat_csv.header(skeleton))
            for video, parts in by_video:
                for people in parts:
                    flat_csv.write(file, video.video_id, video.uri, people)
    elif settings.format == "mot":
        for video, parts in by_video:
            with target.writing(f"tracks/{names[video]}.txt") as file:
                for people in parts:
                    mot.write(file, people)
    elif settings.format == "openpose":
        for video, parts in by_video:
            frames = InOrder(parts, len(skeleton.joints))
            every = (
                (index, frames.between("frame", index, index + 1)) for index in range(video.frames)
            )
            target.write_all(openpose.write(f"json/{names[video]}", every, skeleton))
    else:
        annotations = coco.Annotations()
        for video, parts in by_video:
            frames = InOrder(parts, len(skeleton.joints))
            with video.open() as source, open_video(source) as reader:
                kept = reader.frames()
                if fps := extraction.settings["fps"]:
                    kept = thinned(kept, 1 / (fps * video.speed))
                for frame in thinned(kept, settings.every):
                    name = f"{names[video]}/{frame.index:08}.jpg"
                    with target.writing(f"images/{name}") as file:
                        people = frames.between("frame", frame.index, frame.index + 1)
                        file.write(annotations.add(name, frame, people, skeleton))
        target.write_all([("annotations.json", annotations.to_json())])


def _export_labels(labels: Labels, settings: ExportSettings, target: _Target) -> None:
    videos = find_videos(labels.videos(), settings.video, labels.folder.uri)
    if settings.format == "csv":
        columns = ["uri", *(name for name in tables.SEGMENTS.names if name != "uri")]
        with target.writing("segments.csv") as file:
            file.write(csv_bytes([columns]))
            for part in labels.parts({video.video_id for video in videos}):
                part = part.select(columns).to_pydict()
                part["confidence"] = [round(value, 4) for value in part["confidence"]]
                file.write(csv_bytes(zip(*part.values(), strict=True)))
    elif settings.format == "vtt":
        names, by_video = _file_names(videos), labels.by_video(videos)
        target.write_all(
            (f"subtitles/{names[v]}.vtt", segment_files.webvtt(by_video[v])) for v in videos
        )
    else:
        tasks = [
            segment_files.label_studio_task(v.uri, v.fps, rows)
            for v, rows in labels.by_video(videos).items()
        ]
        target.write_all([("tasks.json", json.dumps(tasks).encode())])


def _file_names(videos: Sequence[Video]) -> dict[Video, str]:
    """Each video's own name, with its id added where two share one."""
    stems = [
        re.sub(r"[^\w-]+", "_", os.path.splitext(files.name_of(v.uri))[0])[:50] for v in videos
    ]
    counts = Counter(stem.lower() for stem in stems)
    return {
        video: stem if counts[stem.lower()] == 1 else f"{stem}-{video.video_id}"
        for video, stem in zip(videos, stems, strict=True)
    }
