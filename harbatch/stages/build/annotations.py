"""Ties each label row to one extracted video and a possible span of it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from harbatch.errors import UsageError
from harbatch.formats.labels import read_labels
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.settings import BuildSettings
from harbatch.stages.build.timing import frame_times, span_of
from harbatch.stages.extraction import Video
from harbatch.storage import files
from harbatch.storage.matching import VideoIndex

FOLDERS = "folders"
_PROBLEMS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Annotation:
    where: str
    video: Video
    label: str
    start_s: float
    end_s: float
    track_id: int | None = None
    box: tuple[float, ...] | None = None
    subject: str | None = None
    split: str | None = None
    is_complete: bool = True
    source: int = 0  # which --labels it is from


@dataclass(frozen=True, slots=True)
class LeftOut:
    where: str
    reason: str  # the same for all of a kind, so that they can be counted
    detail: str = ""


@dataclass(frozen=True)
class Labelling:
    annotations: list[Annotation]
    left_out: list[LeftOut]
    incomplete: list[str]  # ids of videos with a row that was skipped, and so an unknown event


def read_annotations(settings: BuildSettings, videos: Sequence[Video]) -> Labelling:
    index = VideoIndex([video.uri for video in videos], [video.video_id for video in videos])
    annotations: list[Annotation] = []
    left_out, bad, by_frame = [], [], {}
    claimed: dict[Video, str] = {}
    for source, row in (
        (n, row) for n, uri in enumerate(settings.labels) for row in _rows(uri, videos)
    ):
        if isinstance(row, BadRow):
            bad.append(row)
            continue
        found = next(filter(None, map(index.find, row.names)), [])
        try:
            if not found and row.optional:
                left_out.append(LeftOut(row.where, "its video was not extracted", row.names[-1]))
            elif len(found) != 1:
                raise ValueError(index.explain(row.names[-1], found))
            elif (video := videos[found[0]]).status == "failed":
                left_out.append(LeftOut(row.where, "its video failed to extract", video.uri))
            else:
                # Label Studio's names are matched by ever shorter tails, which can meet.
                if row.frames_are_ticks and claimed.setdefault(video, row.names[0]) != row.names[0]:
                    raise ValueError(
                        f"{row.names[0]} and {claimed[video]} both fit only {video.uri}"
                    )
                annotations.append(replace(_annotation(row, video, settings), source=source))
                if row.frames and not (row.frames_are_ticks or settings.label_fps):
                    by_frame[len(annotations) - 1] = (row.frames[0], row.frames[1] + 1)
        except ValueError as error:
            bad.append(BadRow(row.where, str(error), row.names))
    if bad and not (settings.skip_bad_rows and annotations):
        lines = [f"Label rows that cannot be used: {len(bad):,}"]
        lines += [f"  {row}" for row in bad[:_PROBLEMS_SHOWN]]
        raise UsageError(
            "\n".join([*lines, "Correct them, or leave them out with --skip-bad-rows."])
        )
    times = frame_times([(annotations[n].video, frames) for n, frames in by_frame.items()])
    for n, frames in by_frame.items():
        start_s, end_s = (times[annotations[n].video.video_id, frame] for frame in frames)
        annotations[n] = replace(annotations[n], start_s=start_s, end_s=end_s)
    if not annotations:
        why = (
            f"{left_out[0].where}: {left_out[0].reason} ({left_out[0].detail})"
            if left_out
            else "there are no videos"
        )
        raise UsageError(f"No label has an extracted video. For instance, {why}.")
    left_out += [LeftOut(row.where, "the row cannot be used", row.problem) for row in bad]

    labels = one_spelling(a.label for a in annotations)
    subjects = one_spelling(a.subject for a in annotations if a.subject)
    distinct: dict[Annotation, Annotation] = {}
    for a in annotations:
        a = replace(a, label=labels[a.label], subject=a.subject and subjects[a.subject])
        if (first := distinct.setdefault(replace(a, where=""), a)) is not a:
            left_out.append(LeftOut(a.where, "it repeats an earlier row", first.where))
    incomplete = {videos[n].video_id for row in bad for name in row.names for n in index.find(name)}
    return Labelling(_inheriting(list(distinct.values())), left_out, sorted(incomplete))


def _inheriting(annotations: list[Annotation]) -> list[Annotation]:
    """A correction names no subject or split, and must not take its person out of theirs."""
    first = defaultdict(list)
    for annotation in annotations:
        if annotation.subject or annotation.split:
            first[annotation.video].append(annotation)
    result = []
    for a in annotations:
        earlier = [other for other in first.get(a.video, ()) if a.source > other.source]
        near = [o for o in earlier if o.start_s < a.end_s and a.start_s < o.end_s] or earlier
        for name in ("subject", "split"):
            if getattr(a, name) is None and len(known := {getattr(o, name) for o in near}) == 1:
                a = replace(a, **{name: known.pop()})
        result.append(a)
    return result


def _rows(source: str, videos: Sequence[Video]) -> Sequence[LabelRow | BadRow]:
    if source != FOLDERS:
        return read_labels(files.resolve(source))
    return [LabelRow(v.uri, (v.uri,), files.name_of(files.parent(v.uri))) for v in videos]


def _annotation(row: LabelRow, video: Video, settings: BuildSettings) -> Annotation:
    start_s, end_s = span_of(row, video, settings.label_fps or video.fps)
    subject = row.subject
    if subject is None and settings.subject_pattern:
        found = re.search(settings.subject_pattern, video.uri)
        if not (subject := found and found[min(1, found.re.groups)]):
            raise ValueError(f"--subject-pattern finds no subject in {video.uri}")
    return Annotation(
        row.where,
        video,
        row.label,
        start_s,
        end_s,
        row.track_id,
        row.box,
        subject,
        row.split,
        row.is_complete,
    )


def name_key(name: str) -> str:
    """Equal for names that differ only in case or spacing, and for 7, 07 and 7.0."""
    if found := re.fullmatch(r"(-?\d{1,18})(?:\.0+)?", name.strip()):
        return str(int(found[1]))
    spaced = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)  # but 1_12 is not 11_2


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest spelling of it."""
    groups = defaultdict(list)
    for name, _ in Counter(names).most_common():
        groups[name_key(name)].append(name)
    return {name: " ".join(group[0].split()) for group in groups.values() for name in group}


def sorted_classes(names: Iterable[str]) -> list[str]:
    """Numbers by value, so that 10 comes after 9."""

    def order(name: str) -> tuple[float, str]:
        key = name_key(name)
        return (int(key) if re.fullmatch(r"-?\d{1,18}", key) else float("inf"), key)

    return sorted(set(names), key=order)
