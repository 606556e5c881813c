"""Label files in every form that `build` accepts, told apart by what they hold."""

from harbatch.errors import UsageError
from harbatch.formats.labels import ava, kinetics, label_studio, table
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.storage import sheets

__all__ = ["BadRow", "read_labels"]


def read_labels(uri: str) -> list[LabelRow | BadRow]:
    if not (rows := _read(uri)):
        raise UsageError(f"{uri} has no labels in it.")
    return rows


def _read(uri: str) -> list[LabelRow | BadRow]:
    if uri.lower().endswith(".json"):
        return list(label_studio.read(uri))
    grids = sheets.grids(uri)
    if found := sheets.records(uri, grids, kinetics.COLUMNS, kinetics.REQUIRED):
        return list(kinetics.read(uri, found))
    if found := sheets.records(uri, grids, table.COLUMNS, ("video", "label")):
        return list(table.read(uri, found))
    if grid := next(filter(ava.is_ava, grids), None):
        return list(ava.read(uri, grid))
    if listed := table.read_list(uri, grids):
        return list(listed)
    first = max((next(sheets.head(grid), (0, []))[1] for grid in grids), key=len, default=[])
    raise UsageError(
        f"{uri} begins with {', '.join(first)[:200]!r}. Expected a header with the columns video "
        "and label, and optionally start_s, end_s, track_id, subject and split."
    )
