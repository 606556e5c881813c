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
MARK = b"Drawn by harbatch"
_TICKS_PER_S = 90_000
_SLACK_S = 0.02  # segments follow the model's frame rate, and not the video's
_FONT = (cv2.FONT_HERSHEY_SIMPLEX, 0.55)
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
        (text_width, text_height), _ = cv2.getTextSize(caption, *_FONT, 1)
        x = int(max(0, min(box[0] * scale, width - text_width - 6)))
        y = int(max(box[1] * scale, text_height + 8))
        cv2.rectangle(
            image, (x, y - text_height - 8), (x + text_width + 6, y), colour(track_id), -1
        )
        cv2.putText(image, caption, (x + 3, y - 5), *_FONT, (0, 0, 0), 1, cv2.LINE_AA)
    return image


def write_overlay(
    file: IO[bytes],
    shown: Iterable[tuple[Frame, People]],
    skeleton: Skeleton,
    segments: Sequence[dict[str, Any]],
) -> None:
    """`segments` are rows of that table, of this one video."""
    coming, now, origin_s = sorted(segments, key=lambda s: -s["start_s"]), {}, None
    with av.open(file, "w", format="mp4") as container:
        container.metadata["comment"] = MARK.decode()
        stream = container.add_stream("libx264", options={"crf": "23", "preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, _TICKS_PER_S)
        for frame, people in shown:
            while coming and coming[-1]["start_s"] <= frame.time_s + _SLACK_S:
                now[coming[-1]["track_id"]] = coming[-1]
                coming.pop()
            labels = {n: s["label"] for n, s in now.items() if frame.time_s < s["end_s"] + _SLACK_S}
            captions = [f"{n} {labels.get(n, '')}".strip() for n in people.track_id.tolist()]
            picture = av.VideoFrame.from_ndarray(draw(frame, people, skeleton, captions), "rgb24")
            if origin_s is None:
                origin_s, codec.width, codec.height = frame.time_s, picture.width, picture.height
            picture.pts = round((frame.time_s - origin_s) * _TICKS_PER_S)
            picture.time_base = codec.time_base
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
