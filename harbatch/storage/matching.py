"""Finds the video that a user means by a name: any unambiguous tail of its path."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from harbatch.storage import files
from harbatch.storage.sources import is_video_name


class VideoIndex:
    def __init__(self, uris: Sequence[str], video_ids: Sequence[str]) -> None:
        self._uris = uris
        self._exact = {name: n for names in (uris, video_ids) for n, name in enumerate(names)}
        # Also by the last two parts: an archive can have a `cam1.mp4` in each of its folders.
        self._by_tail: dict[str, list[int]] = defaultdict(list)
        for n, uri in enumerate(uris):
            *folders, name = _loose(uri).rsplit("/", 2)
            for spelling in {name, _stem(name)}:
                self._by_tail[spelling].append(n)
                self._by_tail["/".join([*folders[-1:], spelling])].append(n)

    def find(self, name: str) -> list[int]:
        """Positions of the videos that fit. Letter case and spacing count only to break a tie."""
        if name in self._exact:
            return [self._exact[name]]
        tail = re.sub(r"^(\.\.?/)+", "", name.replace("\\", "/")).lstrip("/")
        loose = _loose(tail)
        near = dict.fromkeys(self._by_tail.get("/".join(loose.split("/")[-2:]), ()))
        found = [n for n in near if _ends_with(_loose(self._uris[n]), loose)]
        if len(found) > 1:
            return [n for n in found if _ends_with(self._uris[n], tail)] or found
        if not found and is_video_name(name):  # imported keypoints know no extension
            found = [n for n in self.find(_stem(name)) if not is_video_name(self._uris[n])]
        if not found and "://" not in name and "\0" not in name:  # a path through a link
            resolved = files.printable(files.resolve(name))
            return [self._exact[resolved]] if resolved in self._exact else []
        return found

    def explain(self, name: str, found: Sequence[int]) -> str:
        if found:
            first, second = (self._uris[n] for n in found[:2])
            return (
                f"{name!r} fits {len(found)} videos, such as {first} and {second}; give more "
                "of its path"
            )
        last = name.replace("\\", "/").rpartition("/")[2]
        near = self.find(_stem(last) if is_video_name(last) else last)
        return f"no extracted video fits {name!r}" + (
            f"; there is {self._uris[near[0]]}" if near else ""
        )


def _loose(path: str) -> str:
    """As macOS, Windows and upload forms may respell it."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").replace(" ", "_")


def _stem(path: str) -> str:
    return re.sub(r"\.[^./]*$", "", path)


def _ends_with(uri: str, tail: str) -> bool:
    uri = "/" + uri.replace("\\", "/")
    return uri.endswith(f"/{tail}") or _stem(uri).endswith(f"/{tail}")
