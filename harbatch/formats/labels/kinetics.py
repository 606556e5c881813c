"""Kinetics CSV. Times are those of the YouTube video, which most users keep only an excerpt of."""

from collections.abc import Iterator

from harbatch.formats.labels import values
from harbatch.formats.labels.rows import BadRow, LabelRow
from harbatch.storage import sheets

REQUIRED = ("label", "youtube_id", "time_start", "time_end")
COLUMNS = {name: (name,) for name in (*REQUIRED, "split")}


def read(uri: str, found: sheets.Found) -> Iterator[LabelRow | BadRow]:
    for line, record in found.records:
        where = f"{uri}, line {line}"
        try:
            if empty := [name for name in REQUIRED if name not in record]:
                raise ValueError(f"the {empty[0]} is empty")
            start_s, end_s = (
                values.seconds(record["time_start"]),
                values.seconds(record["time_end"]),
            )
            name = record["youtube_id"]
            yield LabelRow(
                where,
                (f"{name}_{start_s:06.0f}_{end_s:06.0f}", name),
                record["label"],
                start_s,
                end_s,
                split=values.split(record["split"]) if "split" in record else None,
                optional=True,
                excerpt_s=(start_s, end_s),
            )
        except ValueError as error:
            yield BadRow(where, str(error), (record.get("youtube_id", ""),))
