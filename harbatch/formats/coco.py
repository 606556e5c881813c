"""COCO keypoint annotations, with the frames that they describe."""

import json
from typing import Any

import cv2
import numpy as np

from harbatch.pose import boxes
from harbatch.skeleton import COCO17, Skeleton, convert
from harbatch.tracking.people import People
from harbatch.tracking.sighting import SURE
from harbatch.video.frame import Frame

_VISIBLE = 2
MASK_SHARE = 0.53  # of its box, which a person's mask fills on average in COCO


class Annotations:
    def __init__(self) -> None:
        self._images: list[dict[str, Any]] = []
        self._people: list[dict[str, Any]] = []

    def add(self, name: str, frame: Frame, people: People, skeleton: Skeleton) -> bytes:
        """Notes an image's people, and returns it as a JPEG."""
        image_id, size = len(self._images) + 1, (frame.width, frame.height)
        self._images.append(
            {"id": image_id, "file_name": name, "width": size[0], "height": size[1]}
        )
        for n, joints in enumerate(convert(people.keypoints, skeleton, COCO17)):
            shown = (joints[:, 2] >= SURE) & ((joints[:, :2] >= 0) & (joints[:, :2] < size)).all(1)
            marked = (
                np.column_stack([joints[:, :2], np.full(len(joints), _VISIBLE)]) * shown[:, None]
            )
            self._people.append(
                {
                    "id": len(self._people) + 1,
                    "image_id": image_id,
                    "category_id": 1,
                    "iscrowd": 0,
                    "bbox": [*people.box[n, :2].tolist(), *boxes.sides(people.box[n]).tolist()],
                    "area": MASK_SHARE * float(boxes.areas(people.box[n])),
                    "keypoints": [v for x, y, flag in marked.tolist() for v in (x, y, int(flag))],
                    "num_keypoints": int(shown.sum()),
                    "track_id": int(people.track_id[n]),
                }
            )
        picture = cv2.cvtColor(frame.rgb(frame.bounds, size), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", picture)[1].tobytes()

    def to_json(self) -> bytes:
        person = {"id": 1, "name": "person", "supercategory": "person", "keypoints": COCO17.joints}
        return json.dumps(
            {
                "info": {"description": "Model-labelled keypoints, exported by harbatch."},
                "licenses": [],
                "images": self._images,
                "annotations": self._people,
                "categories": [{**person, "skeleton": [[a + 1, b + 1] for a, b in COCO17.limbs]}],
            }
        ).encode()
