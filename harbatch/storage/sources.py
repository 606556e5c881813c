"""From what a user names (files, folders, globs, lists) to the videos that it means."""

import fnmatch
import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, NamedTuple

from harbatch.errors import UsageError
from harbatch.storage import files, sheets
from harbatch.storage.entries import Entry

VIDEO_EXTENSIONS = tuple(
    f".{name}"
    for name in re.findall(
        r"\w+",
        "264 265 3g2 3gp asf avi dav divx dv f4v flv h264 h265 hevc m2t m2ts m2v m4v mjpeg mjpg "
        "mkv mod mov mp4 mpeg mpg mts mxf ogv qt rm rmvb tod ts vob webm wmv wtv y4m",
    )
)
_PLAIN_LISTS = (".txt", ".lst", ".list")
LIST_EXTENSIONS = (*_PLAIN_LISTS, ".csv", ".tsv", ".parquet", *sheets.WORKBOOKS)
PATH_COLUMNS = (
    *("uri", "video", "video_path", "path", "file", "file_path", "filepath", "source"),
    *("filename", "file_name", "video_name", "video_file", "url"),
)
MISSING = "missing"  # the stamp of a listed file that is not there
_WILDCARD = re.compile(r"[*?[]")
_LIST_FOLDER_ABOVE = 100  # files named in one S3 folder, from which listing beats asking for each
_FINGERPRINT_BYTES = 2**18


class Source(NamedTuple):
    uri: str
    size: int
    stamp: str
    speed: float = 1.0

    @property
    def video_id(self) -> str:
        return video_id(self.uri)

    def open(self) -> IO[bytes]:
        if self.stamp == MISSING:
            raise FileNotFoundError(2, "No such file or directory", self.uri)
        return files.open_file(Entry(*self[:3]))


def video_id(uri: str) -> str:
    return hashlib.blake2b(os.fsencode(uri), digest_size=10).hexdigest()


def fingerprint(file: IO[bytes]) -> str:
    """With the size, this tells a moved file from another. Both ends: some headers are fixed."""
    size = file.seek(0, os.SEEK_END)
    digest = hashlib.blake2b(digest_size=10)
    for start in (max(0, size - _FINGERPRINT_BYTES), 0):
        file.seek(start)
        digest.update(file.read(_FINGERPRINT_BYTES))
    return digest.hexdigest()


def is_video_name(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def find_videos(named: Sequence[str]) -> list[Source]:
    """Each video once. A name that leads to none is an error."""
    found: dict[str, Source] = {}
    for name in named:
        uri = files.resolve(name)
        entry = files.stat(uri)
        if entry and name.lower().endswith(LIST_EXTENSIONS):
            sources = _listed(uri)
        else:
            sources = (Source(*e) for e in ([entry] if entry else _below(uri)))
        source = None
        for source in sources:
            earlier = found.setdefault(source.uri, source)
            if earlier.speed == 1:
                found[source.uri] = source
            elif source.speed not in (1, earlier.speed):
                raise UsageError(
                    f"{source.uri} has two speeds: {earlier.speed} and {source.speed}."
                )
        if source is None:
            raise UsageError(
                f"No videos were found at {uri}. Expected a video, a folder or glob with files "
                "such as .mp4, .mov or .avi, or a list of these in a .txt, .csv or .parquet file."
            )
    return list(found.values())


def _below(uri: str) -> Iterator[Entry]:
    """A folder's videos, or else a glob's: real names can contain brackets."""
    entry = None
    for entry in files.walk(uri, is_video_name):
        yield entry
    if entry is None and _WILDCARD.search(uri):
        # `*.gif` asks for its extension by name, where `*` means any video.
        wanted = bool if re.search(r"\.\w+$", uri) else is_video_name
        if files.is_s3(uri):
            root = _WILDCARD.split(uri)[0].rpartition("/")[0]
            pattern = uri.split("/")
            yield from (e for e in files.walk(root, wanted) if _matches(e.uri.split("/"), pattern))
        else:
            for match in glob.iglob(uri, recursive=True):
                path = files.resolve(match)
                if (entry := files.stat(path)) is None:
                    yield from files.walk(path, is_video_name)
                elif wanted(match):
                    yield entry


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether the path, or a folder above it, matches."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _listed(list_uri: str) -> Iterator[Source]:
    """A listed file that is not there gets a failed row: one typo must not stop a million."""
    folder = files.parent(list_uri)
    rows = [(_absolute(name, folder), speed) for name, speed in _list_rows(list_uri)]
    entries = _stat_all([uri for uri, _ in rows])
    any_found = False
    for (uri, speed), entry in zip(rows, entries, strict=True):
        found = [entry] if entry else list(_below(uri))
        any_found = any_found or bool(found)
        yield from (Source(*e, speed) for e in found or [Entry(uri, 0, MISSING)])
    if rows and not any_found:
        raise UsageError(
            f"Nothing that {list_uri} lists exists, such as {rows[0][0]}. "
            "Relative paths start at the list's own folder."
        )


def _absolute(name: str, folder: str) -> str:
    is_whole = "://" in name or os.path.isabs(os.path.expanduser(name))
    return files.resolve(
        name if is_whole else files.join(folder, name.replace("\\", "/").removeprefix("./"))
    )


def _stat_all(uris: list[str]) -> list[Entry | None]:
    remote = [uri for uri in uris if files.is_s3(uri)]
    busy = {
        f for f, count in Counter(map(files.parent, remote)).items() if count > _LIST_FOLDER_ABOVE
    }
    scattered = [uri for uri in remote if files.parent(uri) not in busy]
    wanted = set(remote)
    with ThreadPoolExecutor(32) as threads:
        known = dict(zip(scattered, threads.map(files.stat, scattered), strict=True))
        for found in threads.map(lambda f: [e for e in files.walk(f) if e.uri in wanted], busy):
            known.update((entry.uri, entry) for entry in found)
    return [known.get(uri) if uri in wanted else files.stat(uri) for uri in uris]


def _list_rows(uri: str) -> Iterator[tuple[str, float]]:
    grids = sheets.grids(uri)
    is_plain = uri.lower().endswith(_PLAIN_LISTS)  # where a lone `video` is a folder, not a header
    columns = {"path": PATH_COLUMNS, "speed": ("speed",)}
    found = sheets.records(uri, grids, columns, ["path", "speed"] if is_plain else ["path"])
    if found is not None:
        for line, record in found.records:
            if "path" in record:
                yield record["path"], _speed(record.get("speed", "1"), uri, line)
    elif uri.lower().endswith((".parquet", *sheets.WORKBOOKS)):
        raise UsageError(f"{uri} has no column of videos; expected one called `video` or `uri`.")
    else:
        for text in sheets.read_text(uri).splitlines():
            if (name := text.strip().rstrip(",;").strip('"')) and not name.startswith("# "):
                yield name, 1.0


def _speed(text: str, uri: str, line: int) -> float:
    number = r"(\d*[.,]?\d+(?:e[-+]?\d+)?)"
    if found := re.fullmatch(rf"{number}\s*(?:/\s*([1-9]\d*))?\s*x?", text.lower()):
        speed = float(found[1].replace(",", ".")) / int(found[2] or 1)
        if 0.001 <= speed <= 100:
            return speed
    raise UsageError(
        f"{uri}, line {line}: the speed is {text!r}. Expected real seconds for each second of "
        "video, from 0.001 to 100: 0.25 or 1/4 for slow motion that plays four times slower."
    )
