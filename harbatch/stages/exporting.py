"""A dataset or keypoints in; other tools' files out."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO

import numpy as np

from harbatch.errors import UsageError
from harbatch.formats import coco, flat_csv, mot, mpose, openpose, pyskl
from harbatch.settings import ExportSettings
from harbatch.stages import datasets
from harbatch.stages.build.card import Card
from harbatch.stages.extraction import Extraction, Video
from harbatch.stages.stored_model import StoredModel
from harbatch.storage import files
from harbatch.storage.folder import WORK, Folder
from harbatch.storage.runs import running
from harbatch.tracking.people import People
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
    "csv": ("keypoints.csv",),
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
        return self._folder.writing(name)

    def _take(self, name: str) -> None:
        if (uri := self._folder / name) in self._foreign:
            raise UsageError(f"{uri} exists, and harbatch did not write it. Move it away.")
        self.names.append(name)

    def write_all(self, contents: Iterable[tuple[str, bytes]]) -> None:
        remaining = iter(contents)
        with ThreadPoolExecutor(16) as threads:
            while batch := list(itertools.islice(remaining, 64)):
                for name, _ in batch:
                    self._take(name)
                list(threads.map(lambda item: self._folder.write_bytes(*item), batch))


def export(settings: ExportSettings) -> Exported:
    out, kind = settings.out, settings.format
    if kind == "onnx":
        return _export_model(settings)
    source = (
        Card.read(Folder(settings.path))
        if kind in ("mpose", "pyskl", "mmaction2")
        else Extraction.open(settings.path)
    )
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
            frames = _Frames(parts, len(skeleton.joints))
            every = ((index, frames.at(index)) for index in range(video.frames))
            target.write_all(openpose.write(f"json/{names[video]}", every, skeleton))
    else:
        annotations = coco.Annotations()
        for video, parts in by_video:
            frames = _Frames(parts, len(skeleton.joints))
            if (entry := files.stat(video.uri)) is None or entry.stamp != video.stamp:
                raise UsageError(
                    f"The frames of {video.uri} are needed, but it is gone or has changed."
                )
            with files.open_file(entry) as source, open_video(source) as reader:
                kept = reader.frames()
                if fps := extraction.settings["fps"]:
                    kept = thinned(kept, 1 / (fps * video.speed))
                for frame in thinned(kept, settings.every):
                    name = f"{names[video]}/{frame.index:08}.jpg"
                    with target.writing(f"images/{name}") as file:
                        file.write(annotations.add(name, frame, frames.at(frame.index), skeleton))
        target.write_all([("annotations.json", annotations.to_json())])


class _Frames:
    """A video's people frame by frame, for frames that are asked for in order."""

    def __init__(self, parts: Iterator[People], joints: int) -> None:
        self._parts, self._held = parts, People.empty(joints)

    def at(self, index: int) -> People:
        while not (len(self._held) and self._held.frame[-1] > index):
            if (part := next(self._parts, None)) is None:
                break
            self._held = People.joined([self._held[self._held.frame >= index], part])
        return self._held[slice(*np.searchsorted(self._held.frame, [index, index + 1]))]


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
