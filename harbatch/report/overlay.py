"""Draws skeletons, track ids and labels over a video, as H.264 that browsers play."""

import colorsys
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import IO, Any

import av
import cv2
import numpy as np

from harbatch.skeleton import Skeleton
from harbatch.tracking.people import People
from harbatch.video.frame import Frame

MAX_SIDE_PX = 1280
_TICKS_PER_S = 1000
_GOLDEN = 0.618034  # steps of hue that keep neighbouring ids far apart


def colour(track_id: int) -> tuple[int, ...]:
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(0.15 + track_id * _GOLDEN, 0.75, 1))


def draw(frame: Frame, people: People, skeleton: Skeleton, captions: Sequence[str]) -> np.ndarray:
    """The RGB picture, with even sides as H.264 needs."""
    longer = max(frame.width, frame.height)
    scale = np.clip(longer, MAX_SIDE_PX / 2, MAX_SIDE_PX) / longer
    width, height = (max(2, round(side * scale / 2) * 2) for side in (frame.width, frame.height))
    image = frame.rgb(frame.bounds, (width, height))
    limbs = np.array(skeleton.limbs)
    for track_id, joints in zip(people.track_id.tolist(), people.keypoints, strict=True):
        lines = joints[limbs[(joints[limbs, 2] > 0).all(1)], :2] * scale
        cv2.polylines(
            image, list(lines.round().astype(np.int32)), False, colour(track_id), 2, cv2.LINE_AA
        )
    for track_id, box, caption in zip(people.track_id.tolist(), people.box, captions, strict=True):
        (text_width, text_height), _ = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)
        x = int(max(0, min(box[0] * scale, width - text_width - 6)))
        y = int(max(box[1] * scale, text_height + 8))
        cv2.rectangle(
            image, (x, y - text_height - 8), (x + text_width + 6, y), colour(track_id), -1
        )
        cv2.putText(
            image,
            caption,
            (x + 3, y - 5),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.55,
            (0, 0, 0),
            1,
            cv2.LINE_AA,
        )
    return image


def write_overlay(
    file: IO[bytes],
    frames: Iterable[Frame],
    people: People,
    skeleton: Skeleton,
    segments: Sequence[dict[str, Any]] = (),
) -> None:
    """`people` are in frame order, and `segments` are rows of that table, all of one video."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", options={"crf": "23", "preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, _TICKS_PER_S)
        for frame in frames:
            there = people[slice(*np.searchsorted(people.frame, [frame.index, frame.index + 1]))]
            now = {
                s["track_id"]: s
                for s in segments
                if s["start_frame"] <= frame.index <= s["end_frame"]
            }
            captions = [
                f"{n} {now[n]['label']}" if n in now else str(n) for n in there.track_id.tolist()
            ]
            picture = av.VideoFrame.from_ndarray(draw(frame, there, skeleton, captions), "rgb24")
            if not codec.is_open:
                codec.width, codec.height = picture.width, picture.height
            picture.pts, picture.time_base = round(frame.time_s * _TICKS_PER_S), codec.time_base
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
