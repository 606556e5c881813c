"""AlphaPose's JSON: one list for a video, with an entry for each person in each frame."""

import re
from collections import defaultdict
from collections.abc import Iterator

from harbatch.errors import UsageError
from harbatch.formats import poses
from harbatch.formats.poses import PoseVideo
from harbatch.skeleton import BODY_AND_FEET, COCO17, Skeleton
from harbatch.storage import archives, files

_FEET = BODY_AND_FEET.joints[17:]
# Its neck is not OpenPose's, which is the midpoint of the shoulders, so it goes by another name.
_HALPE = Skeleton("halpe26", (*COCO17.joints, "head_top", "throat", "pelvis", *_FEET))
_WHOLE_BODY = Skeleton("wholebody", (*COCO17.joints, *_FEET[::2], *_FEET[1::2]))
_LAYOUTS = {17: COCO17, 26: _HALPE, 68: _HALPE, 133: _WHOLE_BODY, 136: _HALPE}
_USUAL_NAME = "alphapose-results.json"


def read(uri: str) -> Iterator[PoseVideo]:
    for name, data in archives.members(uri, lambda name: name.lower().endswith(".json")):
        frames = defaultdict(list)
        try:
            for entry in poses.parse(name, data):
                frame = int(re.findall(r"\d+", str(entry["image_id"]).rsplit(".", 1)[0])[-1])
                frames[frame].append(poses.body25(name, entry["keypoints"], _LAYOUTS))
        except (KeyError, TypeError, IndexError):
            raise UsageError(
                f"{name} is not AlphaPose's JSON; expected a list of entries with `keypoints` and "
                "an `image_id` such as 12.jpg."
            ) from None
        # AlphaPose gives every result the same name, in a folder that users name after the video.
        video = files.parent(name) if files.name_of(name) == _USUAL_NAME else name[: -len(".json")]
        yield PoseVideo(video, max(frames, default=0) + 1, frames)
