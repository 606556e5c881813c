"""One video's segments as WebVTT subtitles and as a Label Studio task with predictions."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

Segments = Sequence[Mapping[str, Any]]


def webvtt(segments: Segments) -> bytes:
    cues = [
        f"{_time(s['start_s'])} --> {_time(s['end_s'])}\n"
        f"{s['track_id']}: {html.escape(' '.join(s['label'].split()), quote=False)}\n"
        for s in sorted(segments, key=lambda s: (s["start_s"], s["track_id"]))
    ]
    return "\n".join(["WEBVTT\n", *cues]).encode()


def _time(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"


def label_studio_task(uri: str, fps: float, segments: Segments) -> dict[str, Any]:
    """Its frames are ticks of the configuration's `frameRate`, counted from 1."""
    results = []
    for s in segments:
        first = round(s["start_s"] * fps) + 1
        span = {"start": first, "end": max(first, round(s["end_s"] * fps))}
        results.append(
            {
                "from_name": "videoLabels",
                "to_name": "video",
                "type": "timelinelabels",
                "score": round(s["confidence"], 4),
                "meta": {"text": [f"track {s['track_id']}"]},
                "value": {"ranges": [span], "timelinelabels": [s["label"]]},
            }
        )
    return {
        "data": {"video": uri, "fps": fps},
        "predictions": [{"model_version": "harbatch", "result": results}],
    }
