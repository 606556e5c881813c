"""Label tables with a header, and plain lists of a video and its label."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from harbatch.errors import UsageError
from harbatch.formats.labels import values
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.formats.spreadsheet import from_text
from harbatch.progress import log
from harbatch.storage import sheets
from harbatch.storage.sources import PATH_COLUMNS, is_video_name

_TIME_FORMS = "{}_s {} {}_time {}time {}_time_s {}_sec {}_seconds time_{} t_{}"


def _spellings(*words: str) -> tuple[str, ...]:
    return tuple(name for word in words for name in _TIME_FORMS.replace("{}", word).split())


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
    "subject": tuple(
        word + suffix
        for word in ("subject", "participant", "actor", "person", "patient")
        for suffix in ("", "_id", "id", "_no", "_number", "_name")
    ),
    "complete": ("complete",),
    "split": ("split", "subset", "set", "partition"),
}
_THOUSANDS = r"[1-9]\d{{0,2}}{}\d{{3}}"
_ABOUT_TIME = re.compile(r"start|begin|stop|(^|_)end|onset|time|frame(?!s)")


def read(uri: str, found: sheets.Found) -> Iterator[LabelRow | BadRow]:
    records = [(line, record) for line, record in found.records if record.keys() & found.columns]
    pairs = ({"start_s", "end_s"}, {"start_frame", "end_frame"})
    if not any(pair <= found.columns for pair in pairs):
        # Times that went unread would turn every row into a label for a whole video.
        unread = [name for pair in pairs for name in pair & found.columns]
        if unread := unread + _like_times(found.other_columns, [record for _, record in records]):
            raise UsageError(
                f"{uri} has the column {unread[0].lstrip('?')!r}, but not both start_s "
                "and end_s. Give times "
                "under those names, or remove the column to label whole videos."
            )
    if found.other_columns:
        log.info(
            "Note: %s has columns that are not used: %s.",
            uri,
            ", ".join(n[1:] for n in found.other_columns),
        )
    times = [record.get(name, "") for _, record in records for name in pairs[0]]
    commas_are_decimal = any(
        re.fullmatch(r"\d+,\d+", time) and not re.fullmatch(_THOUSANDS.format(","), time)
        for time in times
    )
    thousands = re.compile(_THOUSANDS.format(r"\." if commas_are_decimal else ","))
    for line, record in records:
        where = f"{uri}, line {line}"
        try:
            yield _row(where, record, thousands)
        except ValueError as error:
            yield BadRow(where, str(error), (record.get("video", ""),))


def _like_times(columns: list[str], records: list[dict[str, str]]) -> list[str]:
    """Columns that are named like times, hold ranges, or are neighbours that rise in every row."""

    def rises(texts: Iterable[str]) -> bool:
        try:
            start, end = map(values.seconds, texts)
        except ValueError:
            return False
        return start < end

    named = [name for name in columns if _ABOUT_TIME.search(name[1:])]
    ranges = [n for n in columns if all(rises(r.get(n, "").split("-")) for r in records)]
    pairs = [
        a
        for a, b in itertools.pairwise(columns)
        if a not in ("?width", "?height")
        and all(rises([r.get(a, ""), r.get(b, "")]) for r in records)
    ]
    return named + (ranges + pairs if records else [])


def _row(where: str, record: dict[str, str], thousands: re.Pattern[str]) -> LabelRow:
    for name in ("video", "label"):
        if name not in record:
            raise ValueError(f"the {name} is empty")
    times, frames = _pair(record, "start_s", "end_s"), None
    if not times and (numbers := _pair(record, "start_frame", "end_frame")):
        frames = (
            values.whole_number(numbers[0], "frame"),
            values.whole_number(numbers[1], "frame"),
        )
    doubtful = [t for t in times if thousands.fullmatch(t)]
    return LabelRow(
        where,
        (record["video"],),
        from_text(record["label"]),
        start_s=values.seconds(times[0]) if times else None,
        end_s=values.seconds(times[1]) if times else None,
        frames=frames,
        track_id=values.whole_number(record["track_id"], "track") if "track_id" in record else None,
        box=values.box([record.get(n, "") for n in _CORNERS]) if "x1" in record else None,
        is_complete=record.get("complete", "").lower() not in ("no", "false", "0"),
        subject=record.get("subject"),
        split=values.split(record["split"]) if "split" in record else None,
        thousands_s=float(re.sub("[.,]", "", doubtful[0])) if doubtful else None,
    )


def _pair(record: dict[str, str], first: str, second: str) -> list[str]:
    given = [record[name] for name in (first, second) if name in record]
    if len(given) == 1:
        raise ValueError(f"only one of {first} and {second} is given; expected both or neither")
    return given


def read_list(uri: str, grids: Sequence[sheets.Grid]) -> list[LabelRow] | None:
    """Lines of `video,label`, or `video label` as MMAction2 has them. None for anything else."""
    for grid in grids:
        if not any(_video_and_label(cells) for _, cells in sheets.head(grid, 1)):
            continue
        rows = [(line, _video_and_label(cells)) for line, cells in grid()]
        if all(pair for _, pair in rows):
            return [LabelRow(f"{uri}, line {n}", (pair[0],), pair[1]) for n, pair in rows if pair]
    return None


def _video_and_label(cells: list[str]) -> list[str] | None:
    cells = [cell for cell in cells if cell]
    if len(cells) == 1 and not re.search(f"[{sheets.SEPARATORS}]", cells[0]):
        spaced = re.fullmatch(r"(.+\.\w+) +(.+)", cells[0]) or re.fullmatch(
            r"(\S+) +(-?\d+)", cells[0]
        )
        # Several numbers are times, or several labels: neither is one class name.
        cells = list(spaced.groups()) if spaced and not re.search(r"\d +\d", spaced[2]) else []
    is_pair = len(cells) == 2 and (is_video_name(cells[0]) or re.fullmatch(r"-?\d+", cells[1]))
    return cells if is_pair else None
