"""Scores an output of `label` against the user's own labels."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harbatch.action.segment_scores import NONE, Span, Tally
from harbatch.errors import UsageError
from harbatch.settings import BuildSettings, EvalSettings
from harbatch.stages import keypoints
from harbatch.stages.build import actors, background
from harbatch.stages.build.annotations import Annotation, name_key, read_annotations
from harbatch.stages.label.decoding import UNKNOWN_NAME
from harbatch.stages.label.labelling import Labels
from harbatch.stages.stored_model import METRICS, TRAINED_ON
from harbatch.storage.runs import running

_NOBODY = -1  # the track of a box that no track fills


@dataclass(frozen=True)
class SegmentEvaluation:
    metrics: dict[str, Any]

    def __str__(self) -> str:
        found, classes = self.metrics, self.metrics["per_class"]
        width = max(map(len, [*classes, "class"]))
        lines = [
            f"Videos: {found['videos']:,}, {found['hours']:.2f} hours",
            f"Left out because the model trained on them: {found['trained_on']:,}",
            f"Frame accuracy: {found['frame_accuracy']:.1%}",
            "Segment F1: "
            + ", ".join(f"{f1:.3f} at {overlap}" for overlap, f1 in found["f1"].items()),
            "",
            f"{'class':{width}}  events   found  false alarms  an hour",
        ]
        columns = "{events:8,}{found:8,}{false_alarms:14,}{false_alarms_per_hour:9.1f}"
        return "\n".join(
            lines + [f"{name:{width}}{columns.format(**row)}" for name, row in classes.items()]
        )


def evaluate(settings: EvalSettings) -> SegmentEvaluation:
    labels = Labels.open(settings.path)
    videos = labels.videos()
    with suppress(UsageError):  # only frame numbers and boxes need the keypoints
        extracted = {video.video_id: video for video in labels.extraction().videos()}
        videos = [extracted.get(video.video_id, video) for video in videos]
    reading = BuildSettings(
        keypoints=[settings.path], labels=settings.labels or [], out=settings.path
    )
    annotations = read_annotations(reading, videos).annotations
    trained = set(labels.folder.read_json(TRAINED_ON) or [])
    seen = {a.video for a in annotations if {a.video.video_id, a.video.fingerprint} & trained}
    if not (annotations := [a for a in annotations if a.video not in seen]):
        raise UsageError("The model trained on every labelled video; expected labels for others.")

    # A damaged video ends before some of its events, which the model then never saw.
    annotations = [a for a in annotations if a.start_s < a.video.duration_s]
    spelt = {name_key(name): name for name in labels.run["thresholds"]}
    spelt |= {background.NAME: NONE, UNKNOWN_NAME: NONE}
    truth = defaultdict(list)
    for a in _with_tracks(annotations):
        end_s = min(a.end_s, a.video.duration_s)
        truth[a.video].append(
            Span(spelt.get(name_key(a.label), a.label), a.start_s, end_s, a.track_id)
        )
    tally = Tally()
    for video, rows in labels.by_video(list(truth)).items():
        predicted = [
            Span(spelt[name_key(r["label"])], r["start_s"], r["end_s"], r["track_id"]) for r in rows
        ]
        tally.add(truth[video], predicted, video.duration_s, video.fps)
    metrics = {"videos": len(truth), "trained_on": len(seen), **tally.result()}
    if settings.out:
        with running(settings.out, "eval", settings, {}, [METRICS]) as run:
            run.begin()
            run.folder.write_json(METRICS, metrics)
    return SegmentEvaluation(metrics)


def _with_tracks(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Boxes become track ids, as in `build`."""
    result = [a for a in annotations if not a.box or a.track_id is not None]
    boxed = defaultdict(list)
    for a in annotations:
        if a.box and a.track_id is None:
            boxed[a.video.video_id].append(a)
    spans_s = {n: [(a.start_s, a.end_s) for a in rows] for n, rows in boxed.items()}
    tracks = {}
    for uri in {rows[0].video.shard_uri for rows in boxed.values()}:
        for video_id, n, people in keypoints.spans_in(uri, spans_s, with_joints=False):
            a = boxed[video_id][n]
            box = np.array(a.box) * ([a.video.width, a.video.height] * 2)
            if len(people) and (
                found := actors.in_box(people.by_track(), box, (a.start_s + a.end_s) / 2, 0.5)
            ):
                tracks[a] = found[0]
    return result + [
        replace(a, track_id=tracks.get(a, _NOBODY)) for rows in boxed.values() for a in rows
    ]
