"""Gives track ids to poses that come without pictures, by their motion and size alone."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harbatch.skeleton import BODY25, BODY_AND_FEET, convert
from harbatch.tracking import identity
from harbatch.tracking.identity import Look, Track
from harbatch.tracking.people import People
from harbatch.tracking.sighting import Sighting
from harbatch.tracking.tracker import MEMORY_S
from harbatch.video.frame import Frame


def link(poses: Mapping[int, Sequence[np.ndarray]], fps: float, width: int, height: int) -> People:
    """`poses` are (25, 3) for each person, by frame. Their values are kept exactly."""
    tracks: list[Track] = []
    ids, rows, no_look = itertools.count(), [], Look.unseen()
    for index in sorted(poses):
        frame = Frame(index, index / fps, width, height, planes=())
        given = [pose for pose in poses[index] if pose[:, 2].any()]
        sightings = [
            Sighting(frame, np.zeros(4), convert(pose, BODY25, BODY_AND_FEET)) for pose in given
        ]
        sightings = [replace(sighting, box=sighting.box_from_pose) for sighting in sightings]
        tracks = [
            track
            for track in tracks
            if frame.time_s - track.last.frame.time_s <= max(MEMORY_S, 1.5 / fps)
        ]
        in_view = [
            track.last.box if track.last.frame.index == index - 1 else None for track in tracks
        ]
        matches = identity.match(tracks, in_view, sightings, [no_look] * len(sightings), speed=1)
        owners = {n: track for track, n in matches.items()}
        for n, (pose, sighting) in enumerate(zip(given, sightings, strict=True)):
            if track := owners.get(n):
                track.advance(sighting, None, crowded=False)
            else:
                tracks.append(track := Track(next(ids), sighting, no_look, frame.time_s))
            rows.append((index, track.id, sighting.box, sighting.keypoints[:17, 2].mean(), pose))
    if not rows:
        return People.empty(len(BODY25.joints))
    frames, track_ids, boxes, scores, keypoints = map(
        np.array, zip(*sorted(rows, key=lambda row: row[:2]), strict=True)
    )
    return People(
        frames, frames / fps, track_ids, boxes, scores, keypoints, np.zeros(len(rows), bool)
    )
