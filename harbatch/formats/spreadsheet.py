"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence


def as_text(value: str) -> str:
    """A leading apostrophe stops a name such as `=1+1` from being run as a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def from_text(cell: str) -> str:
    return cell[1:] if as_text(cell[1:]) == cell else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode(errors="backslashreplace")
