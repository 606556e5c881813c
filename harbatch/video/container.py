"""Opens a container safely, and tells whether all of it is there."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from harbatch.errors import VideoError

MAX_PIXELS = 8192 * 4352  # 8K
# Only formats that hold their own pictures. Playlists and concat scripts would open other files.
FORMATS = (
    "asf,av1,avi,dhav,dv,flv,gif,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,"
    "nut,obu,ogg,rm,vc1,wtv,yuv4mpegpipe"
)


class _Bytes:
    """A file for FFmpeg, which would take a failed read for the end of the video."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: BaseException | None = None
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.failure else self._file.read(size)
        except BaseException as error:  # Ctrl-C too: it cannot pass through FFmpeg
            self.failure = error
            return b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # damaged files ask for impossible places
            return -1

    def check(self) -> None:
        if self.failure:
            raise self.failure from None


class Opened(NamedTuple):
    file: IO[bytes]
    container: InputContainer
    stream: VideoStream
    check_reads: Callable[[], None]  # raises the error of a read that failed


@contextmanager
def open_stream(file: IO[bytes], hardware: HWAccel | None = None) -> Iterator[Opened]:
    """The container and its main video stream. Raises `VideoError`, or the file's own error."""
    if not file.seek(0, io.SEEK_END):
        raise VideoError("the file is empty")
    file.seek(0)
    guarded = _Bytes(file)
    try:
        with _open(guarded, hardware) as container:
            yield Opened(file, container, _main_stream(container), guarded.check)
    finally:
        guarded.check()


def _open(file: _Bytes, hardware: HWAccel | None) -> InputContainer:
    try:
        return av.open(
            file,
            "r",
            options={"max_pixels": str(MAX_PIXELS)},
            container_options={"format_whitelist": FORMATS, "protocol_whitelist": "none"},
            hwaccel=hardware,
        )
    except av.FFmpegError as error:
        if hardware:  # the file has opened without it
            raise OSError(f"NVDEC cannot start, so use --decoder pyav: {error.strerror}") from None
        file.seek(0)
        if file.read(8)[4:] == b"ftyp":
            raise VideoError(
                "the MP4 index is missing or damaged: the recording or its copy did not finish"
            ) from None
        raise VideoError(
            "not a video file: it is a playlist, another kind of file, or damaged at its start"
        ) from None


def _main_stream(container: InputContainer) -> VideoStream:
    moving = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not moving:
        raise VideoError("there is no video stream: the file holds only sound or still pictures")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise VideoError("FFmpeg has no decoder for this codec; convert the file to H.264")
    best = container.streams.best("video")
    stream = next((stream for stream in decodable if stream is best), decodable[0])
    codec = stream.codec_context
    if codec.width * codec.height > MAX_PIXELS:
        raise VideoError(
            f"the picture is too large: {codec.width}x{codec.height}, and the limit is 8192x4352"
        )
    codec.options["max_pixels"] = str(MAX_PIXELS)  # for a size that changes later on
    return stream


def missing_bytes(opened: Opened) -> int:
    """How much shorter the file is than its own structure says. Frame counts lie too often."""
    file, container, stream, _ = opened
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    kind, promised = container.format.name.split(",")[0], 0
    if kind == "mov" and len(stream.index_entries):
        last = stream.index_entries[len(stream.index_entries) - 1]
        promised = last.pos + last.size
    elif kind == "avi":
        promised = _riff_end(file, size)
    elif kind == "matroska":
        promised = _matroska_end(file)
    file.seek(position)
    return max(0, promised - size)


def _riff_end(file: IO[bytes], size: int) -> int:
    end = 0
    while end < size:  # a large AVI is a series of RIFF chunks
        file.seek(end)
        header = file.read(8)
        length = int.from_bytes(header[4:], "little")
        if header[:4] != b"RIFF" or length in (0, 0xFFFFFFFF):  # streamed, with no length
            break
        end += end % 2 + 8 + length
    return end


def _matroska_end(file: IO[bytes]) -> int:
    file.seek(0)
    head = file.read(256)
    start = head.find(b"\x18\x53\x80\x67") + 4  # the Segment, which spans the rest of the file
    if not 4 <= start < len(head) - 8:
        return 0
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1  # what live recordings write
    length = int.from_bytes(head[start : start + width]) & unknown
    return 0 if length == unknown else start + width + length
