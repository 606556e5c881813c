"""An output that is one file, among files of the user's."""

import os
from contextlib import AbstractContextManager
from typing import IO

from harbatch.errors import UsageError
from harbatch.storage import files

_MARK_WITHIN_BYTES = 4096


def writing_own(uri: str, mark: bytes) -> AbstractContextManager[IO[bytes]]:
    """Replaces a file only if it has `mark`, which ours all have, near its start or its end."""
    uri = files.resolve(uri)
    if os.path.isdir(uri):
        raise UsageError(f"--out is the folder {uri}; expected a file's name.")
    if entry := files.stat(uri):
        with files.open_file(entry) as file:
            ends = file.read(_MARK_WITHIN_BYTES)
            file.seek(max(0, entry.size - _MARK_WITHIN_BYTES))
            if mark not in ends + file.read():
                raise UsageError(
                    f"{uri} exists, and harbatch did not write it. Choose another --out."
                )
    return files.backend(uri).writing(uri, files.parent(uri))
