"""AVA CSV, which has no header: video, second, x1, y1, x2, y2, action and perhaps a person's id."""

import re
from collections.abc import Iterator

from harbatch.formats.labels import values
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.storage import sheets

EXCERPT_S = (900.0, 1801.0)  # the annotated quarter of an hour, which is often cut out and kept


def is_ava(grid: sheets.Grid) -> bool:
    _, cells = next(sheets.head(grid), (0, []))
    return len(cells) in (7, 8) and all(re.fullmatch(r"-?[\d.,]+", cell) for cell in cells[1:7])


def read(uri: str, grid: sheets.Grid) -> Iterator[LabelRow | BadRow]:
    for line, cells in grid():
        where = f"{uri}, line {line}"
        if not any(cells[2:]):  # a second in which nobody is annotated
            continue
        try:
            time_s, box = values.seconds(cells[1]), values.box(cells[2:6])
            action = str(values.whole_number("".join(cells[6:7]), "action"))
        except ValueError as error:
            yield BadRow(where, str(error), (cells[0],))
            continue
        yield LabelRow(
            where,
            (cells[0],),
            action,
            max(0.0, time_s - 0.5),
            time_s + 0.5,
            box=box,
            optional=True,
            excerpt_s=EXCERPT_S,
        )
