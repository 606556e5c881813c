"""The background class: what happens in annotated videos away from every event."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from harbatch.stages.build.annotations import Annotation, Labelling

NAME = "background"
MARGIN_S = 1.0  # the edges of an event are rarely marked exactly
# Motion counts between these: jitter is none, some stillness is kept, and a wave equals a walk.
_LEAST_MOTION, _MOST_MOTION = 0.04, 0.25


def unlabelled(labelling: Labelling, name: str) -> Iterator[Annotation]:
    by_video, incomplete = defaultdict(list), set(labelling.incomplete)
    for annotation in labelling.annotations:
        by_video[annotation.video].append(annotation)
    for video, events in by_video.items():
        subjects, splits = {a.subject for a in events}, {a.split for a in events} - {None}
        if (
            video.video_id in incomplete
            or len(splits) > 1
            or not any(a.is_complete for a in events)
        ):
            continue  # it could hold an event that is not listed, or people of another split
        subject, split = (kinds.pop() if len(kinds) == 1 else None for kinds in (subjects, splits))
        margin_s, free_s = MARGIN_S / video.speed, 0.0
        taken = sorted((a.start_s - margin_s, a.end_s + margin_s) for a in events)
        for start_s, end_s in [*taken, (video.duration_s, video.duration_s)]:
            if start_s > free_s:
                yield Annotation(
                    video.uri, video, name, free_s, start_s, subject=subject, split=split
                )
            free_s = max(free_s, end_s)


def motion(clips: np.ndarray) -> np.ndarray:
    """How far the four liveliest joints of (clips, frames, joints, 3) range, in body lengths."""
    present = clips[..., 2:] > 0
    high = clips[..., :2].max(1, where=present, initial=-1e9)
    low = clips[..., :2].min(1, where=present, initial=1e9)
    size = (high.max(1) - low.min(1)).max(-1).clip(1)
    return np.sort((high - low).clip(0).max(-1))[:, -4:].mean(-1) / size


def sample(motions: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Indices of `count` clips, drawn with a chance that grows with their motion."""
    draws = np.random.default_rng(seed).exponential(size=len(motions))
    return np.argsort(draws / motions.clip(_LEAST_MOTION, _MOST_MOTION) ** 2, kind="stable")[:count]
