"""Reads a video in order through PyAV, in bounded memory."""

import itertools
import re
from collections.abc import Iterator

import av
import numpy as np

from harbatch.errors import VideoError
from harbatch.video import timeline
from harbatch.video.container import Opened, missing_bytes
from harbatch.video.frame import UPRIGHT, Frame, Orientation

SEEK_MARGIN_S = 1.5
ASSUMED_FPS = 25.0
_FULL_RANGE = 2
_PLANAR_YUV = re.compile(r"yuv[aj]?4\d\dp(?:(\d+)le)?")
_MAX_DEMUX_ERRORS = 100


class Reader:
    """The frames of one video. What was wrong with the file is in `damage` once they are read."""

    def __init__(self, opened: Opened, threads: int = 1) -> None:
        _, container, stream, self._check_reads = opened
        self._container, self._stream = container, stream
        self._format = container.format.name.split(",")[0]
        stream.codec_context.thread_count = threads
        stream.codec_context.thread_type = "AUTO"
        self._missing_bytes = missing_bytes(opened)
        self.bad_packets = 0
        self.position = 0  # in the file, of the latest packet
        rate = stream.guessed_rate or stream.average_rate
        self.header_fps = float(rate) if rate else ASSUMED_FPS
        self.header_duration_s = (container.duration or 0) / av.time_base

        self._pictures = self._timed()
        if (first := next(self._pictures, None)) is None:
            raise VideoError(
                f"no frame could be decoded: the {stream.codec_context.name} stream is empty, "
                "damaged, or above the limit of 8192x4352"
            )
        self._origin_s, picture = first
        self._pictures = itertools.chain([first], self._pictures)
        self._orientation = _orientation(picture)
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        size = (max(1, round(picture.width * pixel_aspect)), picture.height)
        self.width, self.height = size if self._orientation[0][0] else size[::-1]

    @property
    def damage(self) -> str | None:
        if self._missing_bytes:
            return f"the file ends early: {self._missing_bytes:,} bytes are missing; copy it again"
        if self.bad_packets:
            return "the file has damaged data: some frames are missing or garbled"
        return None

    def frames(self, start_s: float = 0) -> Iterator[Frame]:
        """Frames from `start_s` on, numbered from 0 there. A reader is read once."""
        if start_s > SEEK_MARGIN_S:
            self._seek(self._origin_s + start_s)
        # Rounded, so that every reading of a frame falls on the same side of a boundary.
        timed = ((round(time - self._origin_s, 6), picture) for time, picture in self._pictures)
        wanted = itertools.dropwhile(lambda item: item[0] < start_s, timed)
        for index, (time_s, picture) in enumerate(wanted):
            if start_s and not index:
                self.bad_packets = 0  # whoever reads the part before reports its damage
            yield self._frame(index, time_s, picture)

    def _seek(self, time_s: float) -> None:
        """Land at or before a time. Streams without an index land late, by up to a keyframe."""
        for margin_s in (SEEK_MARGIN_S, 10 * SEEK_MARGIN_S):
            target = max(self._origin_s, time_s - margin_s) / float(self._stream.time_base)
            try:
                self._container.seek(int(target), stream=self._stream)
            except av.FFmpegError as error:
                raise VideoError(f"the file cannot be sought: {error.strerror}") from None
            pictures = self._timed()
            first = list(itertools.islice(pictures, 1))
            self._pictures = itertools.chain(first, pictures)
            if first and first[0][0] <= time_s:
                return

    def _timed(self) -> Iterator[tuple[float, av.VideoFrame]]:
        tick_s = float(self._stream.time_base)
        return timeline.repaired(
            ((None if p.pts is None else p.pts * tick_s, p) for p in self._decoded()),
            step_s=1 / self.header_fps,
            reorder=timeline.REORDER_FRAMES if self._stream.codec_context.has_b_frames else 0,
            may_jump=self._format in ("mpeg", "mpegts"),
        )

    def _decoded(self) -> Iterator[av.VideoFrame]:
        # A recording, like a seek, may begin between keyframes: that is not damage.
        begun = False
        for packet in self._packets():
            self.position = (packet and packet.pos) or self.position
            begun = begun or packet is None or packet.is_keyframe
            try:
                pictures = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.bad_packets += begun
                continue
            # A transport stream also flags the harmless join between two recordings.
            flagged = packet is not None and packet.is_corrupt and self._format != "mpegts"
            if flagged or any(picture.is_corrupt for picture in pictures):
                self.bad_packets += begun
            yield from pictures

    def _packets(self) -> Iterator[av.Packet | None]:
        """The stream's packets, then None to flush the decoder."""
        for _ in range(_MAX_DEMUX_ERRORS):
            try:
                # An empty packet repeats the last frame in AVI, but would flush the decoder.
                yield from (packet for packet in self._container.demux(self._stream) if packet.size)
                break
            except av.FFmpegError:
                self.bad_packets += 1
        self._check_reads()
        yield None

    def _frame(self, index: int, time_s: float, picture: av.VideoFrame) -> Frame:
        interlaced = picture.interlaced_frame
        if not (planar := _PLANAR_YUV.fullmatch(picture.format.name)):
            picture = picture.reformat(format="yuv444p", dst_colorspace="itu601", threads=1)
        bits = int(planar[1] or 8) if planar else 8
        planes = []
        for plane in picture.planes[:3]:
            samples = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)  # type: ignore[call-overload]
            rows = samples.reshape(plane.height, -1)[:, : plane.width]
            planes.append(rows[::2] if interlaced else rows)  # one field is one instant
        return self._described(index, time_s, picture, planes, bits)

    def _described(
        self, index: int, time_s: float, picture: av.VideoFrame, planes: list[np.ndarray], bits: int
    ) -> Frame:
        return Frame(
            index,
            time_s,
            self.width,
            self.height,
            planes,
            self._orientation,
            bits,
            full_range=picture.color_range == _FULL_RANGE or picture.format.name.startswith("yuvj"),
            colorspace=picture.colorspace,
            transfer=picture.color_trc,
        )


def _orientation(picture: av.VideoFrame) -> Orientation:
    """The display matrix, mirroring included, snapped to the nearest quarter turn."""
    if (tag := picture.side_data.get("DISPLAYMATRIX")) is None:
        return UPRIGHT
    a, b, _, c, d = np.frombuffer(bytes(tag), np.int32)[:5].tolist()
    if abs(a) >= abs(b):
        return (1 if a >= 0 else -1, 0), (0, 1 if d >= 0 else -1)
    return (0, 1 if b >= 0 else -1), (1 if c >= 0 else -1, 0)
