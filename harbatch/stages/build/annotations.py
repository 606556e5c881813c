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
from harbatch.stages.extraction import Video
from harbatch.storage import files
from harbatch.storage.matching import VideoIndex

FOLDERS = "folders"
_END_SLACK_S = 1.0  # people round the end of a video up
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


@dataclass(frozen=True, slots=True)
class LeftOut:
    where: str
    reason: str  # the same for all of a kind, so that they can be counted
    detail: str = ""


def read_annotations(
    settings: BuildSettings, videos: Sequence[Video]
) -> tuple[list[Annotation], list[LeftOut]]:
    index = VideoIndex([video.uri for video in videos], [video.video_id for video in videos])
    annotations, left_out, bad = [], [], []
    for row in (row for source in settings.labels for row in _rows(source, videos)):
        if isinstance(row, BadRow):
            bad.append(row)
            continue
        found = next(filter(None, map(index.find, row.names)), [])
        if not found and row.optional:
            left_out.append(LeftOut(row.where, "its video was not extracted", row.names[-1]))
        elif len(found) != 1:
            bad.append(BadRow(row.where, index.explain(row.names[-1], found)))
        elif (video := videos[found[0]]).status == "failed":
            left_out.append(LeftOut(row.where, "its video failed to extract", video.uri))
        else:
            try:
                annotations.append(_annotation(row, video, settings))
            except ValueError as error:
                bad.append(BadRow(row.where, str(error)))
    if bad and not (settings.skip_bad_rows and annotations):
        lines = [f"  {row}" for row in bad[:_PROBLEMS_SHOWN]] + ["  ..."] * (
            len(bad) > _PROBLEMS_SHOWN
        )
        advice = "Correct them, or leave them out with --skip-bad-rows."
        raise UsageError(
            "\n".join([f"Label rows that cannot be used: {len(bad):,}", *lines, advice])
        )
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
    return list(distinct.values()), left_out


def _rows(source: str, videos: Sequence[Video]) -> Sequence[LabelRow | BadRow]:
    if source != FOLDERS:
        return read_labels(files.resolve(source))
    return [LabelRow(v.uri, (v.uri,), files.name_of(files.parent(v.uri))) for v in videos]


def _annotation(row: LabelRow, video: Video, settings: BuildSettings) -> Annotation:
    start_s, end_s = _span(row, video, settings.label_fps or video.fps)
    subject = row.subject
    if subject is None and settings.subject_pattern:
        found = re.search(settings.subject_pattern, video.uri)
        if not (subject := found and found[min(1, found.re.groups)]):
            raise ValueError(f"--subject-pattern finds no subject in {video.uri}")
    return Annotation(
        row.where, video, row.label, start_s, end_s, row.track_id, row.box, subject, row.split
    )


def _span(row: LabelRow, video: Video, label_fps: float) -> tuple[float, float]:
    duration_s = video.duration_s
    if row.frames:
        start_s, end_s = row.frames[0] / label_fps, (row.frames[1] + 1) / label_fps
    elif row.start_s is not None and row.end_s is not None:
        start_s, end_s = row.start_s, row.end_s
    else:
        return 0.0, duration_s
    if row.thousands_s and row.thousands_s < duration_s + _END_SLACK_S:
        raise ValueError(
            f"the time {row.thousands_s:,.0f} could mean {row.thousands_s:g} s or "
            f"{row.thousands_s / 1000:g} s; write it as one of these"
        )
    if row.excerpt_s:
        first_s, last_s = row.excerpt_s
        if start_s >= first_s and duration_s <= last_s - first_s + _END_SLACK_S:
            start_s, end_s = start_s - first_s, min(end_s - first_s, duration_s)
    if end_s <= start_s:
        raise ValueError(
            f"it runs from {start_s:g} s to {end_s:g} s; expected an end after the start"
        )
    # A damaged video is shorter than what was annotated, through no fault of the row.
    if video.status == "ok" and (start_s >= duration_s or end_s > duration_s + _END_SLACK_S):
        hint = ""
        if row.frames:
            hint = (
                f" at {label_fps:g} frames a second; if frames were counted at another rate, "
                "give --label-fps"
            )
        elif end_s % 60 == 0 and end_s / 60 <= duration_s + _END_SLACK_S:
            hint = "; a spreadsheet may have turned mm:ss into hh:mm"
        raise ValueError(
            f"it runs from {start_s:g} s to {end_s:g} s, but {video.uri} lasts "
            f"{duration_s:g} s{hint}"
        )
    return start_s, end_s


def name_key(name: str) -> str:
    """Equal for names that differ only in case or spacing, and for 7, 07 and 7.0."""
    if found := re.fullmatch(r"(-?\d{1,18})(?:\.0+)?", name.strip()):
        return str(int(found[1]))
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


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
