"""Finds a video's rows in the tables, and draws them over it."""

from typing import IO

from harbatch.report.overlay import write_overlay
from harbatch.stages.extraction import Extraction
from harbatch.stages.outputs import ROW_TABLES, SEGMENTS
from harbatch.storage import files
from harbatch.storage.folder import Folder, row_groups
from harbatch.storage.ledger import is_in, read_shards
from harbatch.video.opening import open_video


def render(extracted: str, labelled: str, name: str, file: IO[bytes]) -> None:
    extraction, labels = Extraction.open(extracted), Folder(labelled)
    video, people = extraction.read(name)
    segments = [
        row
        for shard in read_shards(labels, ROW_TABLES["label"])
        for table in row_groups(labels / f"{SEGMENTS}/{shard.name}")
        for row in table.filter(is_in(table, [video.video_id])).to_pylist()
    ]
    with files.open_file(video.uri) as source, open_video(source) as reader:
        write_overlay(file, reader.frames(), people, extraction.skeleton, segments)
