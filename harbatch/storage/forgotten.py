"""The videos that an output must never hold again. Only hashes and sizes are kept, not names."""

from typing import Any

from harbatch.storage.folder import Folder

NAME = "forgotten.json"
FIELDS = ("video_id", "bytes", "fingerprint")


def read(folder: Folder) -> list[dict[str, Any]]:
    return folder.read_json(NAME) or []


def add(folder: Folder, videos: list[dict[str, Any]]) -> None:
    entries = {v["video_id"]: {name: v[name] for name in FIELDS} for v in read(folder) + videos}
    folder.write_json(NAME, list(entries.values()))
