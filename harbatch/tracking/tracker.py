"""The loop from frames to tracked people. docs/extraction.md explains why it is fast."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from harbatch.errors import VideoError
from harbatch.pose import boxes, nms
from harbatch.pose.interfaces import PoseModels
from harbatch.skeleton import BODY_AND_FEET, Skeleton, convert
from harbatch.tracking import flow, gaps, identity
from harbatch.tracking.gaps import Gap
from harbatch.tracking.identity import Look, Track
from harbatch.tracking.people import People
from harbatch.tracking.sighting import SURE, Sighting, stacked
from harbatch.tracking.spans import Span, slot, spans
from harbatch.video.frame import Frame

KEYFRAME_INTERVAL_S = 1 / 3
MEMORY_S = 2.5  # how long someone can be hidden and keep their id
RECHECK_S = 2.0  # how often the detector looks at a scene that is still and empty
MAX_PEOPLE = 300
MIN_JOINT_CONFIDENCE = 0.15
_STILL_GREY_LEVELS = 8
_MIN_DETECTION = 0.2
_MIN_PRESENCE_STILL = 0.35


class Tracker:
    """Tracks one video. `speed` is real seconds for each second of it."""

    def __init__(
        self, models: PoseModels, skeleton: Skeleton, *, exact: bool = False, speed: float = 1.0
    ) -> None:
        self._models, self._skeleton, self._exact, self._speed = models, skeleton, exact, speed
        self._tracks: list[Track] = []
        self._ids = itertools.count()
        self._empty_scene: Frame | None = None
        self.hints = np.zeros((0, 4))  # boxes to look in, besides the detector's

    def run(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, People]]:
        """Each keyframe, with the rows of the frames up to it in order of frame and track."""
        for span in spans(frames, None if self._exact else KEYFRAME_INTERVAL_S / self._speed):
            yield span.frames[-1], self._rows(self._advance(span))

    def undetected_since(self, time_s: float) -> list[list[float]]:
        """Boxes of the people in view whom only the estimator has been following."""
        newest = max((track.last.frame.index for track in self._tracks), default=0)
        in_view = (track for track in self._tracks if track.last.frame.index == newest)
        return [track.last.box.tolist() for track in in_view if track.detected_s < time_s]

    def _advance(self, span: Span) -> dict[Frame, dict[int, Sighting]]:
        frames, key = span.frames, span.frames[-1]
        oldest_s = key.time_s - MEMORY_S / self._speed
        self._tracks = [
            track
            for track in ([] if span.begins_shot else self._tracks)
            if track.last.frame is frames[0] or track.last.frame.time_s >= oldest_s
        ]
        paths = {t: flow.follow(t.last, frames) for t in self._tracks if t.last.frame is frames[0]}
        detected = [] if not paths and self._still_empty(key) else self._detect(key)
        looks = [Look.of(sighting) for sighting in detected]
        flowed = [paths[t].box_at(-1) if t in paths else None for t in self._tracks]
        matches = identity.match(self._tracks, flowed, detected, looks, self._speed)
        seen = {track: detected[n] for track, n in matches.items()}
        seen |= self._follow({t: p for t, p in paths.items() if t not in seen}, key, detected, seen)

        todo = [Gap(t.id, frames, t.last, seen.get(t), path) for t, path in paths.items()]
        look_of = dict(zip(detected, looks, strict=True))
        for track, sighting in seen.items():
            track.advance(sighting, look_of.get(sighting), _is_crowded(sighting, detected))
        for sighting in detected:
            if sighting not in seen.values() and _is_convincing(sighting):
                self._tracks.append(Track(next(self._ids), sighting, look_of[sighting], key.time_s))
                seen[self._tracks[-1]] = sighting
        todo += [Gap(t.id, frames[::-1], s) for t, s in seen.items() if t not in paths]

        found = gaps.fill(todo, self._models.estimate)
        found[key] = {track.id: sighting for track, sighting in seen.items()}
        return found

    def _still_empty(self, key: Frame) -> bool:
        empty, interval_s = self._empty_scene, RECHECK_S / self._speed
        return (
            not self._exact
            and empty is not None
            and slot(empty.time_s, interval_s) == slot(key.time_s, interval_s)
            and cv2.norm(empty.thumbnail, key.thumbnail, cv2.NORM_INF) < _STILL_GREY_LEVELS
        )

    def _detect(self, key: Frame) -> list[Sighting]:
        found = self._models.detect([key])[0]
        found = found[found[:, 4] >= _MIN_DETECTION]
        if len(found) > MAX_PEOPLE:
            raise VideoError(
                f"there are too many people: {len(found)} at {key.time_s:.1f} s, "
                f"and the limit is {MAX_PEOPLE}"
            )
        found = np.concatenate([found, np.insert(self.hints, 4, 0.5, axis=1)], dtype=np.float32)
        sightings = []
        if len(found):
            poses = self._models.estimate([key] * len(found), found[:, :4])
            pairs = zip(found, poses, strict=True)
            sightings = [Sighting(key, row[:4], pose, float(row[4])) for row, pose in pairs]
            sightings = _distinct([s for s in sightings if s.presence >= gaps.MIN_PRESENCE_BETWEEN])
        self._empty_scene = None if any(map(_is_convincing, sightings)) else key
        return sightings

    def _follow(
        self,
        missed: dict[Track, flow.Path],
        key: Frame,
        detected: list[Sighting],
        seen: dict[Track, Sighting],
    ) -> dict[Track, Sighting]:
        """Looks where the flow went for those without a detection, such as someone lying down."""
        guesses = np.array([path.box_at(-1) for path in missed.values()])
        found: dict[Track, Sighting] = {}
        estimates = gaps.estimate_in(self._models.estimate, [key] * len(missed), guesses)
        for (track, path), sighting in zip(missed.items(), estimates, strict=True):
            needed = _MIN_PRESENCE_STILL if path.leads_to(sighting) else gaps.MIN_PRESENCE_BEYOND
            if (
                sighting.presence < needed
                or sighting.repeats([*seen.values(), *found.values()]).any()
            ):
                continue
            same = sighting.repeats(detected)
            unclaimed = [s for s in itertools.compress(detected, same) if s not in seen.values()]
            if unclaimed and unclaimed[0] not in found.values():
                found[track] = unclaimed[0]
            elif boxes.sides(sighting.box_from_pose).min() >= 2:
                found[track] = replace(sighting, box=sighting.box_from_pose)
        return found

    def _rows(self, found: dict[Frame, dict[int, Sighting]]) -> People:
        rows = [
            (track_id, found[frame][track_id])
            for frame in sorted(found, key=lambda frame: frame.index)
            for track_id in sorted(found[frame])
        ]
        if not rows:
            return People.empty(len(self._skeleton.joints))
        track_ids, sightings = zip(*rows, strict=True)
        keypoints, found_boxes = stacked(sightings)
        width, height = sightings[0].frame.width, sightings[0].frame.height
        score = keypoints[:, :17, 2].mean(1)
        # The estimator puts cut-off joints somewhere beyond the edge, and is rarely sure of them.
        inside = ((keypoints[..., :2] >= 0) & (keypoints[..., :2] < (width, height))).all(-1)
        keypoints[keypoints[..., 2] < np.where(inside, MIN_JOINT_CONFIDENCE, SURE)] = 0
        keypoints = convert(keypoints, BODY_AND_FEET, self._skeleton)
        return People(
            frame=np.array([s.frame.index for s in sightings], np.int32),
            time_s=np.array([s.frame.time_s for s in sightings]),
            track_id=np.array(track_ids, np.int32),
            box=_rounded(boxes.clipped(found_boxes, width, height), 16),
            score=_rounded(score, 256),
            keypoints=_rounded(keypoints, np.array([16, 16, 256])),
            interpolated=np.array([s.interpolated for s in sightings]),
        )


def _rounded(values: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
    """Digits far below the network's precision are noise, which does not compress."""
    return (np.round(values * steps) / steps).astype(np.float32)


def _distinct(sightings: Sequence[Sighting]) -> list[Sighting]:
    if not sightings:
        return []
    scores = np.array([sighting.detection * sighting.presence for sighting in sightings])
    return [sightings[n] for n in nms.distinct(*stacked(sightings), scores)]


def _is_convincing(sighting: Sighting) -> bool:
    """Whether it can start a track. Either network may be unsure, but not both."""
    return sighting.detection + sighting.presence >= 0.85


def _is_crowded(sighting: Sighting, detected: Sequence[Sighting]) -> bool:
    others = np.array([other.box for other in detected if other is not sighting]).reshape(-1, 4)
    return bool((boxes.shared_areas(sighting.box[None], others) > 0.2 * sighting.size_px**2).any())
