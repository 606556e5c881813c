"""Gives track ids to poses that come without pictures, by their motion and size alone."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from harbatch.pose import boxes
from harbatch.skeleton import BODY25, BODY_AND_FEET, convert
from harbatch.tracking import identity
from harbatch.tracking.identity import Look, Track
from harbatch.tracking.people import People
from harbatch.tracking.sighting import Sighting, hulls, sure_joints
from harbatch.tracking.tracker import MEMORY_S
from harbatch.video.frame import Frame


def link(poses: Mapping[int, Sequence[np.ndarray]], fps: float, width: int, height: int) -> People:
    """`poses` are (25, 3) for each person, by frame. Their values are kept exactly."""
    given = [(index, pose) for index in sorted(poses) for pose in poses[index] if pose[:, 2].any()]
    if not given:
        return People.empty(len(BODY25.joints))
    frames, keypoints = map(np.array, zip(*given, strict=True))
    joints = convert(keypoints, BODY25, BODY_AND_FEET)
    found = boxes.of_hull(hulls(joints, sure_joints(joints)), width, height)

    tracks: list[Track] = []
    ids, track_ids, no_look = itertools.count(), [], Look.unseen()
    for index, rows in itertools.groupby(range(len(frames)), frames.tolist().__getitem__):
        frame = Frame(index, index / fps, width, height, planes=())
        sightings = [Sighting(frame, found[row], joints[row]) for row in rows]
        oldest_s = frame.time_s - max(MEMORY_S, 1.5 / fps)
        tracks = [track for track in tracks if track.last.frame.time_s >= oldest_s]
        in_view = [t.last.box if t.last.frame.index == index - 1 else None for t in tracks]
        owners = (
            {0: tracks[0]}
            if _is_alone_and_near(in_view, sightings)
            else {
                n: track
                for track, n in identity.match(
                    tracks, in_view, sightings, [no_look] * len(sightings), 1
                ).items()
            }
        )
        for n, sighting in enumerate(sightings):
            if track := owners.get(n):
                track.advance(sighting, None, crowded=False)
            else:
                tracks.append(track := Track(next(ids), sighting, no_look, frame.time_s))
            track_ids.append(track.id)
    scores, never = joints[:, :17, 2].mean(1), np.zeros(len(frames), bool)
    people = People(frames, frames / fps, np.array(track_ids), found, scores, keypoints, never)
    return people[np.lexsort((people.track_id, frames))]


def _is_alone_and_near(in_view: list[np.ndarray | None], sightings: list[Sighting]) -> bool:
    """The usual case, in which matching has nothing to decide."""
    if len(in_view) != 1 or len(sightings) != 1 or in_view[0] is None:
        return False
    return bool(np.abs(sightings[0].box - in_view[0]).max() < 0.1 * boxes.sides(in_view[0]).max())
