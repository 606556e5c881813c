"""Reads a video through decord, but only one that it is known to read as PyAV does.

On other files decord gives wrong frames or times without a word. So PyAV first reads the packets,
which is quick and gives the times, and then checks decord's picture at keyframes.
"""

import bisect
import io
from collections.abc import Iterator
from typing import Any, NoReturn

import av
import cv2

from harbatch.errors import VideoError
from harbatch.video.container import Opened
from harbatch.video.frame import UPRIGHT, Frame
from harbatch.video.reader import Reader

MAX_BYTES = 512 * 2**20  # decord holds the whole file in memory
# Its decoder runs ahead without limit, and only a seek to a keyframe stops it.
MAX_PIXELS_BETWEEN_KEYFRAMES = 1920 * 1088 * 300
_CONTAINERS, _CODECS = ("mov", "matroska"), ("h264", "hevc", "mpeg4", "vp8", "vp9")
_MAX_GREY_DIFFERENCE = 3.0


def _refuse(reason: str) -> NoReturn:
    raise VideoError(f"decord cannot be trusted with this file, so use --decoder pyav: {reason}")


class DecordReader(Reader):
    def __init__(self, opened: Opened, threads: int = 1) -> None:
        super().__init__(opened, threads)
        self._file, self._threads = opened.file, threads
        container, codec = self._format, self._stream.codec_context
        first = next(self._pictures)[1]
        self._shape = (first.height, first.width, 3)
        for reason, applies in {
            f"it is {codec.name} in {container}": container not in _CONTAINERS
            or codec.name not in _CODECS,
            f"its pixels are {first.format.name}": first.format.name not in ("yuv420p", "yuvj420p"),
            "it is interlaced": first.interlaced_frame,
            "it is rotated": self._orientation != UPRIGHT,
            "it has several video streams": len(self._container.streams.video) > 1,
        }.items():
            if applies:
                _refuse(reason)
        if self._file.seek(0, io.SEEK_END) > MAX_BYTES:
            _refuse(f"it is larger than {MAX_BYTES // 2**20} MB")
        self._transfer = first.color_trc
        self._index()

    def _index(self) -> None:
        self._container.seek(0, stream=self._stream)
        stamps, keys = [], {}
        for packet in filter(None, self._packets()):
            if packet.is_discard or packet.pts is None:
                _refuse("it has an edit list, or frames with no time")
            self.bad_packets += packet.is_corrupt
            stamps.append(packet.pts)
            if packet.is_keyframe:
                keys[packet.pts] = packet
        if self.damage:
            _refuse("it is damaged")
        stamps.sort()
        self._keys = {n: keys[stamp] for n, stamp in enumerate(stamps) if stamp in keys}
        tick_s = float(self._stream.time_base)
        self._times_s = [round(stamp * tick_s - self._origin_s, 6) for stamp in stamps]
        if len(set(stamps)) < len(stamps) or 0 not in self._keys or self._times_s[0]:
            _refuse("its times repeat, or it begins between keyframes")
        longest = max(
            b - a for a, b in zip(self._keys, [*self._keys, len(stamps)][1:], strict=True)
        )
        if longest * self._shape[0] * self._shape[1] > MAX_PIXELS_BETWEEN_KEYFRAMES:
            _refuse(f"it has {longest} frames between keyframes")

    def frames(self, start_s: float = 0) -> Iterator[Frame]:
        import decord  # only now: imported before CUDA has started, it can crash

        first = bisect.bisect_left(self._times_s, start_s)
        self._file.seek(0)
        try:
            video = decord.VideoReader(
                io.BytesIO(self._file.read()), num_threads=self._threads, fault_tol="0"
            )
            if len(video) != len(self._times_s):
                _refuse(f"it counts {len(video)} of {len(self._times_s)} frames")
            for n in range(max(key for key in self._keys if key <= first), len(video)):
                frame = self._read(video, n, n - first)
                if n >= first:
                    yield frame
        except (
            decord.DECORDError,
            RuntimeError,
            StopIteration,
            decord._ffi.base.DECORDLimitReachedError,
        ):
            _refuse("it failed to decode it")

    def _read(self, video: Any, number: int, index: int) -> Frame:
        if number in self._keys:
            video.seek(number)
        rgb = video.next().asnumpy()
        y, v, u = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
        size = (self.width, self.height)
        frame = Frame(
            index, self._times_s[number], *size, (y, u, v), full_range=True, transfer=self._transfer
        )
        if number in self._keys and not self._is_keyframe(frame, self._keys[number]):
            _refuse(f"its frame {number} is not PyAV's")
        return frame

    def _is_keyframe(self, frame: Frame, packet: av.Packet) -> bool:
        codec = self._stream.codec_context
        codec.flush_buffers()
        try:
            pictures = codec.decode(packet) + codec.decode(None)
        except av.FFmpegError:
            return False
        if len(pictures) != 1 or (pictures[0].height, pictures[0].width, 3) != self._shape:
            return False
        ours, theirs = (
            cv2.cvtColor(f.rgb(f.bounds, (128, 128)), cv2.COLOR_RGB2GRAY)
            for f in (frame, self._frame(0, 0, pictures[0]))
        )
        return cv2.norm(ours, theirs, cv2.NORM_L1) / ours.size < _MAX_GREY_DIFFERENCE
