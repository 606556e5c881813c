"""Label tables with a header, and plain lists of a video and its label."""

import re
from collections.abc import Iterator, Sequence

from harbatch.errors import UsageError
from harbatch.formats.labels import values
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.storage import sheets
from harbatch.storage.sources import PATH_COLUMNS, is_video_name


def _spellings(*words: str) -> tuple[str, ...]:
    forms = (
        "{}_s",
        "{}",
        "{}_time",
        "{}time",
        "{}_time_s",
        "{}_sec",
        "{}_seconds",
        "time_{}",
        "t_{}",
    )
    return tuple(form.format(word) for word in words for form in forms)


_CORNERS = ("x1", "y1", "x2", "y2")
COLUMNS = {
    **{corner: (corner,) for corner in _CORNERS},
    "video": ("video", *PATH_COLUMNS, "video_id", "clip"),
    "label": ("label", "class", "action", "activity", "class_name", "category", "event", "labels"),
    "start_s": _spellings("start", "begin", "onset", "from"),
    "end_s": _spellings("end", "stop", "offset", "to"),
    "start_frame": ("start_frame", "frame_start", "first_frame"),
    "end_frame": ("end_frame", "frame_end", "last_frame"),
    "track_id": ("track_id", "track", "trackid"),
    "subject": (
        "subject",
        "subject_id",
        "participant",
        "participant_id",
        "actor",
        "person",
        "patient",
    ),
    "split": ("split", "subset", "set"),
}
_ABOUT_TIME = re.compile(r"start|begin|stop|(^|_)end|onset|time|frame(?!s)")


def read(uri: str, found: sheets.Found) -> Iterator[LabelRow | BadRow]:
    pairs = ({"start_s", "end_s"}, {"start_frame", "end_frame"})
    unread = [name for name in found.other_columns if _ABOUT_TIME.search(name)]
    unread += [name for pair in pairs for name in pair & found.columns]
    if unread and not any(pair <= found.columns for pair in pairs):
        # Ignored, it would turn every row into a label for a whole video.
        raise UsageError(
            f"{uri} has the column {unread[0]!r}, but not both start_s and end_s. Give times under "
            "those names, or remove the column to label whole videos."
        )
    records = list(found.records)
    times = [record.get(name, "") for _, record in records for name in pairs[0]]
    commas_are_decimal = any(
        re.fullmatch(r"\d+,\d+", time) and not values.MAYBE_THOUSANDS.fullmatch(time)
        for time in times
    )
    for line, record in records:
        where = f"{uri}, line {line}"
        try:
            if record:
                yield _row(where, record, commas_are_decimal)
        except ValueError as error:
            yield BadRow(where, str(error))


def _row(where: str, record: dict[str, str], commas_are_decimal: bool) -> LabelRow:
    for name in ("video", "label"):
        if name not in record:
            raise ValueError(f"the {name} is empty")
    times, frames = _pair(record, "start_s", "end_s"), None
    if not times and (numbers := _pair(record, "start_frame", "end_frame")):
        frames = (
            values.whole_number(numbers[0], "frame"),
            values.whole_number(numbers[1], "frame"),
        )
    doubtful = [t for t in times if values.MAYBE_THOUSANDS.fullmatch(t) and not commas_are_decimal]
    return LabelRow(
        where,
        (record["video"],),
        record["label"],
        start_s=values.seconds(times[0]) if times else None,
        end_s=values.seconds(times[1]) if times else None,
        frames=frames,
        track_id=values.whole_number(record["track_id"], "track") if "track_id" in record else None,
        box=values.box([record.get(n, "") for n in _CORNERS]) if "x1" in record else None,
        subject=record.get("subject"),
        split=values.split(record["split"]) if "split" in record else None,
        thousands_s=float(doubtful[0].replace(",", "")) if doubtful else None,
    )


def _pair(record: dict[str, str], first: str, second: str) -> list[str]:
    given = [record[name] for name in (first, second) if name in record]
    if len(given) == 1:
        raise ValueError(f"only one of {first} and {second} is given; expected both or neither")
    return given


def read_list(uri: str, grids: Sequence[sheets.Grid]) -> list[LabelRow] | None:
    """Lines of `video,label`, or `video label` as MMAction2 has them. None for anything else."""
    for grid in grids:
        rows = [(line, _video_and_label(cells)) for line, cells in grid()]
        if rows and all(pair for _, pair in rows):
            return [LabelRow(f"{uri}, line {n}", (pair[0],), pair[1]) for n, pair in rows if pair]
    return None


def _video_and_label(cells: list[str]) -> list[str] | None:
    cells = [cell for cell in cells if cell]
    if len(cells) == 1 and not re.search(f"[{sheets.SEPARATORS}]", cells[0]):
        spaced = re.fullmatch(r"(.+\.\w+) +(.+)", cells[0]) or re.fullmatch(
            r"(\S+) +(-?\d+)", cells[0]
        )
        cells = list(spaced.groups()) if spaced else []
    is_pair = len(cells) == 2 and (is_video_name(cells[0]) or re.fullmatch(r"-?\d+", cells[1]))
    return cells if is_pair else None
