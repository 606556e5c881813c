"""Compares the sources with the ledger: what is new, changed, moved or forgotten."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from harbatch.errors import UsageError
from harbatch.progress import log
from harbatch.storage import files
from harbatch.storage.ledger import Ledger, is_in
from harbatch.storage.sources import MISSING, Source, fingerprint


@dataclass(frozen=True)
class Plan:
    videos: list[Source]
    failed_before: dict[str, tuple[str, str]]  # the stamp and error, by uri


def make_plan(sources: Sequence[Source], ledger: Ledger, forgotten: list[dict[str, Any]]) -> Plan:
    videos = ledger.videos
    row_of = {uri: n for n, uri in enumerate(videos["uri"].to_pylist())}
    stamps, speeds = videos["stamp"].to_pylist(), videos["speed"].to_numpy()
    is_failed = pc.equal(videos["status"], "failed").to_numpy()
    todo, new, failed_before = [], [], {}
    for source in sources:
        uri = files.printable(source.uri)
        if (row := row_of.get(uri)) is None:
            new.append(source)
        elif is_failed[row]:
            todo.append(source)
            failed_before[source.uri] = (stamps[row], videos["error"][row].as_py())
        elif source.stamp == MISSING:
            continue  # it keeps its rows, and may turn out to have moved
        elif (source.stamp, source.speed) != (stamps[row], speeds[row]):
            todo.append(source)
        row_of.pop(uri, None)

    if forgotten:
        ids = {entry["video_id"] for entry in forgotten}
        copies = {source.uri for source, _ in _same_content(new, forgotten)}
        new = [source for source in new if source.uri not in copies and source.video_id not in ids]
    if new and row_of:
        unlisted = videos.take(pa.array(row_of.values(), pa.int64()))
        moved = _follow_moves(new, unlisted, ledger)
        new = [source for source in new if source.uri not in moved]
        # A failed video may have no content to know it by. Its new address gets a row of its own.
        names = {files.name_of(source.uri) for source in new}
        failed = (
            unlisted.filter(pc.equal(unlisted["status"], "failed"))
            .select(["video_id", "uri"])
            .to_pylist()
        )
        ledger.remove(
            [
                v["video_id"]
                for v in failed
                if files.name_of(v["uri"]) in names and not files.stat(v["uri"])
            ]
        )
    return Plan(todo + new, failed_before)


def _same_content(
    sources: Sequence[Source], known: Sequence[dict[str, Any]]
) -> Iterator[tuple[Source, list[dict[str, Any]]]]:
    """Sources with the known files that they equal. Only those of a known size are opened."""
    by_content = defaultdict(list)
    for entry in known:
        if entry["fingerprint"] and entry["bytes"]:
            by_content[entry["bytes"], entry["fingerprint"]].append(entry)
    sizes = {size for size, _ in by_content}
    candidates = [source for source in sources if source.size in sizes]

    def content(source: Source) -> tuple[int, str]:
        try:
            with source.open() as file:
                return source.size, fingerprint(file)
        except OSError:  # extraction will record why
            return source.size, ""

    with ThreadPoolExecutor(32) as threads:
        for start in range(0, len(candidates), 1024):
            batch = candidates[start : start + 1024]
            for source, key in zip(batch, threads.map(content, batch), strict=True):
                if key in by_content:
                    yield source, by_content[key]


def _follow_moves(new: Sequence[Source], unlisted: pa.Table, ledger: Ledger) -> set[str]:
    """Give the rows of videos that have moved their new address. Returns those addresses."""
    unlisted = unlisted.filter(pc.not_equal(unlisted["status"], "failed"))
    unlisted = unlisted.filter(
        pc.is_in(unlisted["bytes"], pa.array({s.size for s in new}, pa.int64()))
    )
    known = unlisted.select(["video_id", "uri", "bytes", "fingerprint", "speed"]).to_pylist()
    moves: dict[str, Source] = {}
    for source, equals in _same_content(new, known):
        name = files.name_of(source.uri)
        free = [e for e in equals if e["video_id"] not in moves and e["speed"] == source.speed]
        if old := max(free, key=lambda entry: files.name_of(entry["uri"]) == name, default=None):
            if not files.stat(old["uri"]):
                moves[old["video_id"]] = source
            elif files.name_of(old["uri"]) == name:
                raise UsageError(
                    f"{source.uri} is a copy of {old['uri']}, which this output already has. "
                    "If the archive has moved, remove or rename the old copy, and its rows will "
                    "follow. To have both, give both as sources."
                )
    if moves:
        log.info("%d videos have moved: their rows get the new addresses.", len(moves))
        ledger.rewrite(moves, lambda table: _readdressed(table, moves))
    return {source.uri for source in moves.values()}


def _readdressed(table: pa.Table, moves: dict[str, Source]) -> pa.Table:
    old_ids = [old for old in pc.unique(table["video_id"]).to_pylist() if old in moves]
    sources = [moves[old] for old in old_ids]
    moved = is_in(table, old_ids)
    places = pc.index_in(table["video_id"], pa.array(old_ids, pa.string()))
    for name, values in {
        "video_id": [source.video_id for source in sources],
        "uri": [files.printable(source.uri) for source in sources],
        "stamp": [source.stamp for source in sources],
    }.items():
        if name in table.column_names:
            column = pc.if_else(moved, pa.array(values, pa.string()).take(places), table[name])
            table = table.set_column(table.column_names.index(name), table.field(name), column)
    return table
