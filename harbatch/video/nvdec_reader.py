"""Reads through a GPU's own decoder, and leaves each frame's planes there for the networks."""

import av
import torch
from av.codec.hwaccel import HWAccel

from harbatch.errors import VideoError
from harbatch.video.container import Opened
from harbatch.video.frame import Frame
from harbatch.video.reader import Reader

_CODECS = ("h264", "hevc", "vp9", "mpeg2video")


def suits(opened: Opened) -> bool:
    codec = opened.stream.codec_context
    return codec.name in _CODECS and codec.pix_fmt in ("yuv420p", "yuvj420p")


def acceleration() -> HWAccel:
    """In torch's own context: FFmpeg cannot take over the primary one once torch has it."""
    torch.zeros(1, device="cuda")
    return HWAccel("cuda", is_hw_owned=True, options={"primary_ctx": "0", "current_ctx": "1"})


class NvdecReader(Reader):
    def _frame(self, index: int, time_s: float, picture: av.VideoFrame) -> Frame:
        if picture.format.name not in ("cuda", "nv12"):  # FFmpeg fell back on the CPU
            return super()._frame(index, time_s, picture)
        if picture.format.name == "cuda":
            torch.cuda.synchronize()  # a plane takes no stream to wait on
        luma, chroma = (torch.from_dlpack(plane.__dlpack__()) for plane in picture.planes[:2])
        if luma.dtype != torch.uint8:
            raise VideoError("the bit depth changes part of the way through: use --decoder pyav")
        step = 2 if picture.interlaced_frame else 1
        views = [plane[::step] for plane in (luma, *chroma.unbind(2))]
        packed = torch.cat([view.flatten() for view in views])  # the decoder wants its own back

        def planes(flat: torch.Tensor) -> list[torch.Tensor]:
            parts = flat.split([view.numel() for view in views])
            return [part.view(view.shape) for part, view in zip(parts, views, strict=True)]

        # Optical flow runs on the host and needs every frame, so the host gets a copy.
        frame = self._described(
            index, time_s, picture, [p.numpy() for p in planes(packed.cpu())], 8
        )
        frame.on_device = planes(packed)
        return frame
