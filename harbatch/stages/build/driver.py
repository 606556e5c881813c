"""Builds a dataset: reads the labels, has the shards cut, and chooses the background and splits."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harbatch.cluster.events import Needs
from harbatch.cluster.pool import Pool, check_device, open_pool
from harbatch.errors import UsageError
from harbatch.formats.spreadsheet import csv_bytes
from harbatch.settings import BuildSettings, Compute
from harbatch.skeleton import COCO17
from harbatch.stages.build import background, corrections, splits
from harbatch.stages.build.annotations import (
    Annotation,
    Labelling,
    name_key,
    read_annotations,
    sorted_classes,
)
from harbatch.stages.build.card import FILES, LEFT_OUT, SPLIT_VIDEOS, Card, clip_file
from harbatch.stages.build.cutting import Block, Cutter, Find, Found, Shape, Write, blocks_of
from harbatch.stages.extraction import Extraction
from harbatch.storage import files
from harbatch.storage.runs import Run, digest, running

MAX_FPS = 30.0
RAY_ABOVE_ROWS = 20_000_000  # below this, starting Ray takes longer than it saves
_NOT_FIXED = {"keypoints", "labels", "out", "skip_bad_rows", *Compute.model_fields}


def fixed_settings(settings: BuildSettings) -> dict[str, Any]:
    return settings.model_dump(exclude=_NOT_FIXED)


def build(settings: BuildSettings) -> Card:
    check_device(settings)
    extractions = list({e.folder.uri: e for e in map(Extraction.open, settings.keypoints)}.values())
    # A video that is in several extractions is taken from the first.
    videos = {v.video_id: v for extraction in extractions[::-1] for v in extraction.videos()}
    labelling = read_annotations(settings, sorted(videos.values(), key=lambda v: v.uri))
    annotations = labelling.annotations
    fixed = fixed_settings(settings)
    with running(settings.out, "build", settings, fixed, FILES) as run:
        # Where a label file lies is no input: a submitted job's copy of it moves.
        rows_read = (replace(a, where=files.name_of(a.where)) for a in annotations)
        unused = ((files.name_of(row.where), row.reason) for row in labelling.left_out)
        inputs = digest([fixed, *rows_read, *unused, *labelling.incomplete])
        if run.is_up_to_date(inputs):
            return Card.read(run.folder)
        shards = {a.video.shard_uri for a in annotations}
        rows = sum(sum(s.videos["poses"].to_numpy()) for e in extractions for s in e.shards)
        needs = Needs([e.folder.uri for e in extractions], [run.folder.uri])
        is_small = len(shards) < 2 or rows < RAY_ABOVE_ROWS
        with open_pool(settings, needs, can_use_gpu=False, is_small=is_small) as pool:
            return _Builder(settings, run, pool, extractions, labelling).build(inputs)


class _Builder:
    def __init__(
        self,
        settings: BuildSettings,
        run: Run,
        pool: Pool,
        extractions: Sequence[Extraction],
        labelling: Labelling,
    ) -> None:
        annotations = labelling.annotations
        self._settings, self._run, self._pool, self._extractions = settings, run, pool, extractions
        self._left_out, self._dropped = list(labelling.left_out), Counter[str]()
        self._shape = shape = _shape(settings, extractions, annotations)
        self._labels = labels = {a.label for a in annotations}
        self._blocks = [
            b for a in annotations for b in blocks_of(a, shape, settings.people == "all", False)
        ]
        # Corrections may name the background, which must not switch it off.
        actions = [name for name in labels if name_key(name) != background.NAME]
        if settings.background == "yes" or (settings.background == "auto" and len(actions) == 1):
            name = next((n for n in labels if name_key(n) == background.NAME), background.NAME)
            for annotation in background.unlabelled(labelling, name):
                self._blocks += blocks_of(annotation, shape, True, True)

    def build(self, inputs: str) -> Card:
        folder, blocks = self._run.folder, self._blocks
        clips = self._capped(self._find())
        counts = np.bincount(clips["block"], minlength=len(blocks))
        used = np.flatnonzero(counts).tolist()
        kept = [blocks[n].annotation for n in used]
        split_of = np.array(splits.assign(blocks, counts.tolist(), self._settings), object)
        classes = sorted_classes(a.label for a in kept)

        self._run.begin(inputs=inputs, used=[{"device": "cpu"}])
        skeletons = {e.shard_uri(s): e.skeleton for e in self._extractions for s in e.shards}
        tasks: list[Write] = []
        ends = np.cumsum(counts)  # clips are in the order of their blocks
        for uri, shard_blocks in self._by_shard(used).items():
            rows = np.concatenate([clips[ends[n] - counts[n] : ends[n]] for n in shard_blocks])
            name = clip_file(inputs, len(tasks))
            tasks.append(
                Write(uri, shard_blocks, skeletons[uri], rows, split_of[rows["block"]], name)
            )
        cutter = Cutter(folder.uri, self._shape, classes)
        written = {
            w.name: w.joints_present for w in self._pool.finish(partial(_same, cutter), tasks)
        }

        coverage = np.sum(list(written.values()), axis=0) / clips["length"].sum()
        card = self._card(
            kept, counts[used].tolist(), split_of[used].tolist(), sorted(written), coverage
        )
        listed = ((row.where, row.reason, row.detail) for row in self._left_out)
        folder.write_bytes(LEFT_OUT, csv_bytes([("where", "reason", "detail"), *listed]))
        videos: dict[str, set[str]] = defaultdict(set)
        for annotation, split in zip(kept, split_of[used], strict=True):
            videos[split] |= {annotation.video.video_id, annotation.video.fingerprint}
        folder.write_json(SPLIT_VIDEOS, {split: sorted(names) for split, names in videos.items()})
        card.write(folder)
        self._run.record["counts"] = {"clips": len(clips), "classes": len(classes)}
        return card

    def _by_shard(self, numbers: Iterable[int]) -> dict[str, dict[int, Block]]:
        shards: dict[str, dict[int, Block]] = defaultdict(dict)
        for number in numbers:
            shards[self._blocks[number].annotation.video.shard_uri][number] = self._blocks[number]
        return shards

    def _find(self) -> np.ndarray:
        tasks = [Find(*shard) for shard in self._by_shard(range(len(self._blocks))).items()]
        make = partial(_same, Cutter(self._run.folder.uri, self._shape))
        results: dict[str, Found] = {f.shard_uri: f for f in self._pool.finish(make, tasks)}
        found = [results[task.shard_uri] for task in tasks]
        self._left_out += [row for result in found for row in result.left_out]
        self._dropped["tails shorter than two thirds of a clip"] = sum(f.short_tails for f in found)
        clips = np.concatenate([result.clips for result in found])
        clips = clips[np.argsort(clips["block"], kind="stable")]
        is_replaced = corrections.replaced(clips, self._blocks)
        self._dropped["clips that a later label file replaces"] = int(is_replaced.sum())
        clips = clips[~is_replaced]
        # Rows that overlap can give one clip twice.
        kinds: dict[tuple[str, str], int] = {}
        annotations = (block.annotation for block in self._blocks)
        kind_of = np.array(
            [kinds.setdefault((a.video.video_id, a.label), len(kinds)) for a in annotations]
        )
        keys = np.column_stack([kind_of[clips["block"]], clips["track"], clips["start"]])
        firsts = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        self._dropped["clips that two rows both give"] = len(clips) - len(firsts)
        return clips[firsts]

    def _capped(self, clips: np.ndarray) -> np.ndarray:
        is_background = np.array([block.is_background for block in self._blocks])[clips["block"]]
        sizes = Counter(
            self._blocks[n].annotation.label for n in clips["block"][~is_background].tolist()
        )
        if not sizes:
            first = self._left_out[-1]
            raise UsageError(
                f"No label gave a clip. For instance, {first.where}: {first.reason} "
                f"({first.detail})."
            )
        candidates = np.flatnonzero(is_background)
        most = max(1, round(self._settings.background_ratio * max(sizes.values())))
        chosen = candidates[
            background.sample(clips["motion"][candidates], most, self._settings.seed)
        ]
        self._dropped["background clips beyond --background-ratio"] = len(candidates) - len(chosen)
        is_background[chosen] = False
        return clips[~is_background]

    def _card(
        self,
        annotations: list[Annotation],
        counts: list[int],
        split_of: list[str],
        names: list[str],
        coverage: np.ndarray,
    ) -> Card:
        classes = sorted_classes(a.label for a in annotations)
        trained = {
            a.label for a, split in zip(annotations, split_of, strict=True) if split == "train"
        }
        notes = [
            f"{e.folder.uri} is still being extracted, or was interrupted."
            for e in self._extractions
            if not e.is_finished
        ]
        notes += [
            f"The class {name!r} has no clip." for name in sorted(self._labels - set(classes))
        ]
        notes += [
            f"The class {name!r} has no training clip." for name in classes if name not in trained
        ]
        notes += [
            f"There is no {split} split: the labels give none, or there are too few "
            "subjects or videos."
            for split in ("val", "test")
            if getattr(self._settings, split) and split not in split_of
        ]
        if len(classes) == 1:
            notes.append("There is only one class, and training needs two.")
        dropped = Counter(row.reason for row in self._left_out) + self._dropped
        shape = self._shape
        return Card.counted(
            (
                (a.label, a.subject, s, n)
                for a, s, n in zip(annotations, split_of, counts, strict=True)
            ),
            coverage,
            out=self._run.folder.uri,
            classes=classes,
            skeleton=shape.skeleton.name,
            fps=shape.fps,
            length=shape.length,
            extraction=[extraction.settings for extraction in self._extractions],
            files=names,
            dropped=dict(dropped.most_common()),
            notes=notes,
        )


def _same(cutter: Cutter, _device: str, _threads: int) -> Cutter:
    return cutter


def _shape(
    settings: BuildSettings, extractions: Sequence[Extraction], annotations: Sequence[Annotation]
) -> Shape:
    skeletons = {extraction.skeleton for extraction in extractions}
    rates = [video.rows_per_s / video.speed for video in {a.video for a in annotations}]
    return Shape(
        skeletons.pop() if len(skeletons) == 1 else COCO17,  # the joints that all of them have
        settings.fps or min(MAX_FPS, round(statistics.median_low(rates), 3)),
        settings.length,
        settings.stride or settings.length,
    )
