"""Writing and reading small real videos."""

from fractions import Fraction

import av
import numpy as np

from harbatch.video.frame import Frame
from harbatch.video.opening import open_video


def write(path, pictures, *, fps=30, codec="libx264", pixels="yuv420p", ticks=None, **more):
    """`ticks` are the frames' times in 1/fps. `more`: options, container, format and prepare."""
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = {"format": more.get("format"), "container_options": more.get("container", {})}
    with path.open("w+b") as file, av.open(file, "w", **settings) as container:
        default = {"crf": "16", "preset": "veryfast"} if codec == "libx264" else {"b": "4M"}
        stream = container.add_stream(codec, fps, options={**default, **more.get("options", {})})
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base = pixels, Fraction(1, fps)
        more.get("prepare", lambda stream: None)(stream)
        for picture, tick in zip(pictures, ticks or range(len(pictures)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read(path, decoder="pyav"):
    with path.open("rb") as file, open_video(file, decoder) as reader:
        return list(reader.frames())


def damage_of(path):
    with path.open("rb") as file, open_video(file) as reader:
        return len(list(reader.frames())), reader.damage


def picture(frame):
    return frame.rgb(frame.bounds, (frame.width, frame.height))


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def as_frames(pictures, fps=30):
    return [Frame.of(rgb, n, n / fps) for n, rgb in enumerate(pictures)]


def figure(walk):
    """The walker, cut out of one picture."""
    return walk[12][20:250, 245:355]


def scene(*placed, size=(640, 256)):
    """Figures at their left edges, on a plain wall. Later ones hide earlier ones."""
    wall = np.empty((size[1], size[0] + 800, 3), np.uint8)
    wall[:] = np.linspace(60, 200, size[1])[:, None, None]
    for cutout, left in placed:
        height, width = cutout.shape[:2]
        wall[-height - 10 : -10, 400 + round(left) : 400 + round(left) + width] = cutout
    return wall[:, 400:-400].copy()
