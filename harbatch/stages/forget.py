"""Erases videos from an output, on request, and keeps them out."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from harbatch.errors import UsageError
from harbatch.stages.extract.pieces import find_parts
from harbatch.stages.outputs import EXTRACT, ROW_TABLES
from harbatch.storage import files, forgotten
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import Ledger, stored_schemas
from harbatch.storage.matching import VideoIndex
from harbatch.storage.runs import find_run, read_run
from harbatch.storage.sources import fingerprint, video_id


@dataclass(frozen=True)
class Forgotten:
    out: str
    uris: list[str]

    def __str__(self) -> str:
        return "\n".join(
            [
                *(f"Forgot {uri}" for uri in self.uris),
                f"Later runs into {self.out} will skip it. Datasets, models and labels that were "
                "made from this output lose it when their commands are run again.",
            ]
        )


def forget(out: str, names: Sequence[str]) -> Forgotten:
    folders = [Folder(out)]
    inner = Folder(folders[0] / EXTRACT)
    if read_run(folders[0], *ROW_TABLES)["stage"] == "label" and find_run(inner):
        folders.append(inner)
    with ExitStack() as stack:
        ledgers, parts, known = [], [], {}
        for folder in folders:
            stack.enter_context(folder.claimed())
            row_tables = ROW_TABLES[read_run(folder)["stage"]]
            ledgers.append(Ledger(folder, stored_schemas(folder, row_tables)))
            parts.append(find_parts(folder))
            for part in parts[-1]:
                video = part.video
                known[video.video_id] = _entry(video.uri, video.size, part.fingerprint)
            for row in ledgers[-1].videos.select(["uri", *forgotten.FIELDS]).to_pylist():
                known[row["video_id"]] = row
        videos = list(known.values())
        index = VideoIndex([video["uri"] for video in videos], list(known))
        chosen = [_find(name, index, videos) for name in names]  # all of them, before erasing any
        # The same video may be in the tables under the address that it had before a move.
        contents = {
            (v["bytes"], v["fingerprint"]) for v in chosen if v["bytes"] and v["fingerprint"]
        }
        chosen += [
            v for v in videos if (v["bytes"], v["fingerprint"]) in contents and v not in chosen
        ]
        ids = {video["video_id"] for video in chosen}
        for folder, ledger, saved in zip(folders, ledgers, parts, strict=True):
            forgotten.add(folder, chosen)  # first, so that the next run would finish the job
            ledger.remove(ids)
            folder.delete(*{p.piece for p in saved if p.piece and p.video.video_id in ids})
    return Forgotten(folders[0].uri, [video["uri"] for video in chosen])


def _entry(uri: str, size: int, mark: str) -> dict[str, Any]:
    return {
        "uri": files.printable(uri),
        "video_id": video_id(uri),
        "bytes": size,
        "fingerprint": mark,
    }


def _find(name: str, index: VideoIndex, videos: list[dict[str, Any]]) -> dict[str, Any]:
    # A file that exists is meant exactly, even if it has no rows yet and another path ends alike.
    if entry := files.stat(files.resolve(name)):
        if found := [video for video in videos if video["video_id"] == video_id(entry.uri)]:
            return found[0]
        with suppress(OSError), files.open_file(entry) as file:
            return _entry(entry.uri, entry.size, fingerprint(file))
    if len(places := index.find(name)) != 1:
        raise UsageError(f"Nothing was erased: {index.explain(name, places)}.")
    return videos[places[0]]
