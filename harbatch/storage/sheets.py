"""Tables that people write: CSV with any usual separator, spreadsheets and Parquet."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import charset_normalizer

from harbatch.errors import UsageError
from harbatch.storage import files
from harbatch.storage.folder import open_parquet

MAX_BYTES = 2**30
MAX_TITLE_ROWS = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"

Row = tuple[int, list[str]]  # the line number as an editor shows it, and the cells
Record = tuple[int, dict[str, str]]
Grid = Callable[[], Iterator[Row]]


class _NotCsv(UsageError):
    pass


class Found(NamedTuple):
    columns: set[str]
    other_columns: list[str]  # records have these too, each under its name after a `?`
    records: Iterator[Record]


def read_bytes(uri: str) -> bytes:
    if (entry := files.stat(uri)) is None:
        raise UsageError(f"There is no file {uri}.")
    if entry.size > MAX_BYTES:
        raise UsageError(f"{uri} has {entry.size:,} bytes; the limit is {MAX_BYTES:,}.")
    return files.read_bytes(uri)


def read_text(uri: str) -> str:
    return decode(uri, read_bytes(uri))


def decode(uri: str, data: bytes) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=1)
    if (text := found.best()) is None:
        raise UsageError(f"{uri} is not text; save it as UTF-8.")
    return str(text).removeprefix("\ufeff")


def grids(uri: str) -> list[Grid]:
    """Each way to read the file as rows: one for each separator, or for each worksheet."""
    if uri.lower().endswith(".parquet"):
        return [partial(_parquet_rows, uri)]
    if uri.lower().endswith(WORKBOOKS):
        return [partial(_numbered, sheet) for sheet in _worksheets(uri)]
    text = read_text(uri)
    return [partial(_text_rows, uri, text, separator) for separator in SEPARATORS]


def records(
    uri: str, choices: Sequence[Grid], columns: Mapping[str, Sequence[str]], required: Iterable[str]
) -> Found | None:
    """The rows under the first header that has the required columns; None if there is none.

    `columns` gives the names that each column may go by, best first. Empty cells are left out.
    """
    found = [table for grid in choices if (table := _table(uri, grid, columns, set(required)))]
    if len(found) > 1 and uri.lower().endswith(WORKBOOKS):
        raise UsageError(
            f"{uri} has such a table on {len(found)} worksheets; expected one. Put the rows on one "
            "worksheet, or save each as a file of its own."
        )
    return found[0] if found else None


def head(grid: Grid, count: int | None = None) -> Iterator[Row]:
    """For trying a grid out: it stops at a row that this separator cannot make sense of."""
    with suppress(_NotCsv):
        yield from itertools.islice(grid(), count)


def _table(
    uri: str, grid: Grid, columns: Mapping[str, Sequence[str]], required: set[str]
) -> Found | None:
    for above, (_, header) in enumerate(head(grid, MAX_TITLE_ROWS), 1):
        # Slashes stay, so that a path such as `video/` is not taken for a header.
        names = [re.sub(r"(?:[^\w/\\]|_)+", "_", cell.lower()).strip("_") for cell in header]
        places = {
            column: names.index(present[0])
            for column, aliases in columns.items()
            if (present := [alias for alias in aliases if alias in names])
        }
        if places.keys() >= required:
            if twice := [header[n] for n in places.values() if names.count(names[n]) > 1]:
                raise UsageError(f"{uri} has two columns called {twice[0]!r}; expected one.")
            others = {
                f"?{name}": n for n, name in enumerate(names) if name and n not in places.values()
            }
            rows = itertools.islice(grid(), above, None)
            return Found(set(places), list(others), _under(uri, header, places | others, rows))
    return None


def _under(
    uri: str, header: list[str], places: dict[str, int], rows: Iterator[Row]
) -> Iterator[Record]:
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{uri}, line {line}, has {len(cells)} cells under a header of {len(header)}. "
                "Put quotes around values that contain the separator."
            )
        if cells != header:  # as in files that were joined end to end
            yield (
                line,
                {name: cells[n] for name, n in places.items() if n < len(cells) and cells[n]},
            )


def _text_rows(uri: str, text: str, separator: str) -> Iterator[Row]:
    # Strict, since otherwise a quote that is never closed swallows the rows after it.
    lines = (
        re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', line) for line in io.StringIO(text, newline="")
    )
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _NotCsv(
            f"{uri}, line {line}, has a quote that does not close its cell ({error})."
        ) from None


def _worksheets(uri: str) -> list[list[list]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(uri)))
        sheets = (book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names)
        return [sheet.to_python(skip_empty_area=False) for sheet in sheets]
    except CalamineError as error:
        raise UsageError(f"{uri} is not a readable spreadsheet: {error}.") from None


def _parquet_rows(uri: str) -> Iterator[Row]:
    with open_parquet(uri) as parquet:
        yield 0, parquet.schema_arrow.names
        columns = ((c.to_pylist() for c in batch.columns) for batch in parquet.iter_batches())
        yield from _numbered(row for batch in columns for row in zip(*batch, strict=True))


def _numbered(rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    for line, row in enumerate(rows, 1):
        if any(cells := [_cell(value) for value in row]):
            yield line, cells


def _cell(value: object) -> str:
    if value is None or value != value:  # NaN is pandas' empty cell
        return ""
    # Spreadsheets hold every number as a float.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
