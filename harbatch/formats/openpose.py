"""OpenPose's JSON: a file `NAME_FRAME_keypoints.json` for each frame."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from harbatch.errors import UsageError
from harbatch.formats import poses
from harbatch.formats.poses import PoseVideo
from harbatch.skeleton import BODY25, COCO18, Skeleton, convert
from harbatch.storage import archives, files
from harbatch.tracking.people import People

_FILE = re.compile(r"(.*?)_?(\d+)_keypoints\.json", re.IGNORECASE)
_UNUSED = [f"{part}_keypoints_2d" for part in ("face", "hand_left", "hand_right")]
_UNUSED += [f"{part}_keypoints_3d" for part in ("pose", "face", "hand_left", "hand_right")]


def read(uri: str) -> Iterator[PoseVideo]:
    """One video for each name in each folder."""
    videos: dict[str, dict[int, list[np.ndarray]]] = defaultdict(dict)
    for name, data in archives.members(
        uri, lambda name: bool(_FILE.fullmatch(files.name_of(name)))
    ):
        stem, number = _FILE.findall(files.name_of(name))[0]
        try:
            people = [
                person.get("pose_keypoints_2d", person.get("pose_keypoints"))
                for person in poses.parse(name, data)["people"]
            ]
        except (KeyError, TypeError, AttributeError):
            raise UsageError(f"{name} has no list of `people`; expected OpenPose's JSON.") from None
        video = files.join(files.parent(name), stem) if stem else files.parent(name)
        videos[video][int(number)] = [
            poses.body25(name, p, {25: BODY25, 18: COCO18}) for p in people
        ]
    for video, frames in videos.items():
        yield PoseVideo(video, max(frames) + 1, frames)


def write(
    name: str, frames: Iterable[tuple[int, People]], skeleton: Skeleton
) -> Iterator[tuple[str, bytes]]:
    stem = name.rpartition("/")[2]
    for frame, people in frames:
        joints = convert(people.keypoints, skeleton, BODY25).reshape(len(people), 75).tolist()
        listed = [
            {"person_id": [track], "pose_keypoints_2d": flat, **{key: [] for key in _UNUSED}}
            for track, flat in zip(people.track_id.tolist(), joints, strict=True)
        ]
        yield (
            f"{name}/{stem}_{frame:012}_keypoints.json",
            json.dumps({"version": 1.3, "people": listed}).encode(),
        )
