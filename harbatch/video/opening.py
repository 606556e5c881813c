"""Opens a video with the chosen decoder."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from harbatch.errors import UsageError

if TYPE_CHECKING:
    from harbatch.video.reader import Reader


def check_decoder(decoder: str) -> None:
    if decoder == "decord" and not importlib.util.find_spec("decord"):
        raise UsageError(
            "decord is not installed: it has wheels for x86-64 only. Use --decoder pyav."
        )


@contextmanager
def open_video(file: IO[bytes], decoder: str = "pyav", threads: int = 1) -> Iterator["Reader"]:
    """Raises `VideoError` for what the file holds, and the file's own error for a failed read."""
    from harbatch.video.container import open_stream
    from harbatch.video.reader import Reader

    with open_stream(file) as opened:
        if decoder == "decord":
            from harbatch.video.decord_reader import DecordReader

            yield DecordReader(opened, threads)
            return
        if decoder == "nvdec":
            from harbatch.video import nvdec_reader

            if nvdec_reader.suits(opened):
                with open_stream(file, nvdec_reader.acceleration()) as accelerated:
                    yield nvdec_reader.NvdecReader(accelerated, 1)
                return
        yield Reader(opened, threads)
