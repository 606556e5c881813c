"""Label Studio's exports of timeline labels, as JSON or JSON-MIN. Its frames count from 1."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from harbatch.errors import UsageError
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.storage import sheets
from harbatch.storage.sources import is_video_name

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def read(uri: str) -> Iterator[LabelRow | BadRow]:
    expected = "expected a Label Studio export of timeline labels"
    try:
        tasks = json.loads(sheets.read_text(uri))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{uri} is not JSON ({error}); {expected}.") from None
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        where = f"{uri}, task {number}"
        try:
            yield from list(_task_rows(where, task))
        except (AttributeError, KeyError, IndexError, TypeError, ValueError):
            yield BadRow(where, f"{expected}, with a video and ranges of frames")


def _task_rows(where: str, task: dict[str, Any]) -> Iterator[LabelRow]:
    if "data" in task:
        done = [a for a in task.get("annotations", []) if not a.get("was_cancelled")]
        # Several people may have labelled one task: take the agreed version, or else the latest.
        best = sorted(done, key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))
        fields, regions = (
            task["data"],
            [r["value"] for a in best[-1:] for r in a["result"] if "value" in r],
        )
    else:
        fields, regions = (
            task,
            [r for value in task.values() if isinstance(value, list) for r in value],
        )
    paths = [_path(value) for value in fields.values() if isinstance(value, str)]
    names = _names(next(filter(is_video_name, paths), None) or _path(fields["video"]))
    for region in regions:
        for label in region.get("timelinelabels", []) if isinstance(region, dict) else []:
            for span in region["ranges"]:
                frames = (max(0, int(span["start"]) - 1), max(0, int(span["end"]) - 1))
                yield LabelRow(where, names, str(label), frames=frames, frames_are_ticks=True)


def _path(address: str) -> str:
    if address.startswith("s3://"):
        return address
    parts = urlsplit(address)
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[0]  # `d` is for local storage


def _names(path: str) -> tuple[str, ...]:
    """Ever shorter tails, since the server's folders are not the archive's."""
    parts = path.split("/")
    tails = ["/".join(parts[n:]) for n in range(len(parts))]
    return tuple(dict.fromkeys([*tails, _UPLOAD_PREFIX.sub("", parts[-1])]))
