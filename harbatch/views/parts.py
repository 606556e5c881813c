"""The kinds of section that a page has. `page.js` has a function to draw each."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from harbatch.skeleton import COCO17, Skeleton, convert

Section = dict[str, Any]
MAX_ROWS = 200
_GRID = 255  # skeletons are drawn on a square of this many steps


def figures(values: Mapping[str, str], notes: Sequence[str] = ()) -> Section:
    return {"kind": "figures", "values": list(values.items()), "notes": list(notes)}


def sampled(shown: int, total: int, what: str) -> str:
    return f"Showing {shown:,} of {total:,} {what}." if shown < total else ""


def table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str = ""
) -> Section:
    note = f"{note} {sampled(MAX_ROWS, len(rows), 'rows')}".strip()
    return {
        "kind": "table",
        "title": title,
        "header": header,
        "rows": rows[:MAX_ROWS],
        "note": note,
    }


def bars(
    title: str, rows: Iterable[tuple[str, Sequence[float], str]], series: Sequence[str] = ()
) -> Section:
    """Each row is a name, a value for each series, and the text after its bar."""
    rows = list(rows)
    return {
        "kind": "bars",
        "title": title,
        "rows": rows[:MAX_ROWS],
        "series": series,
        "note": sampled(MAX_ROWS, len(rows), "rows"),
    }


def gallery(title: str, clips: Sequence[dict[str, Any]], note: str = "") -> Section:
    return {"kind": "gallery", "title": title, "clips": clips, "note": note}


def animation(people: Mapping[int, np.ndarray], skeleton: Skeleton, fps: float) -> dict[str, Any]:
    """Each person's (frames, joints, 3), fitted to one square. A byte pair a joint; 0 is absent."""
    bodies = {n: convert(frames, skeleton, COCO17) for n, frames in people.items()}
    points = np.concatenate([body[body[..., 2] > 0][:, :2] for body in bodies.values()])
    low, high = (points.min(0), points.max(0)) if len(points) else (np.zeros(2), np.ones(2))
    scale = (_GRID - 21) / max((high - low).max(), 1e-6)

    def packed(body: np.ndarray) -> str:
        placed = np.nan_to_num((body[..., :2] - (low + high) / 2) * scale + _GRID / 2)
        return (placed * (body[..., 2:] > 0)).astype(np.uint8).tobytes().hex()

    return {"fps": fps, "people": {n: packed(body) for n, body in bodies.items()}}
