"""Reads COCO keypoint annotations, as COCO and the usual labelling tools write them."""

import re
from collections import defaultdict
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harbatch.errors import UsageError
from harbatch.formats.coco import MASK_SHARE
from harbatch.pose import boxes
from harbatch.pose.topdown.examples import Labelled
from harbatch.progress import log
from harbatch.skeleton import COCO17
from harbatch.storage import files, sheets
from harbatch.video.frame import Frame

MAX_BYTES = 2**30  # COCO's own training file is 240 MB
_LEAST_MATCHED = 5  # fewer, among other names, is a spelling that we do not know


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


# leftWrist, "Left Wrist", l_wrist, LWrist, wrist_left and so on.
_SPELLINGS = {
    _letters(spelling): name
    for name in COCO17.joints
    for side, _, part in [name.rpartition("_")]
    for spelling in (name, side[:1] + part, part + side, part + side[:1])
}


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Image(_Record):
    id: int | str
    file_name: str
    width: int = 0
    height: int = 0


class _Annotation(_Record):
    image_id: int | str
    category_id: int | str = 1
    bbox: list[float] = []
    keypoints: list[float] = []
    area: float | None = None
    iscrowd: bool = False


class _Category(_Record):
    id: int | str
    name: str = ""
    keypoints: list[str] = []


class _File(_Record):
    images: Annotated[list[_Image], Field(min_length=1)]
    annotations: list[_Annotation]
    categories: list[_Category] = [_Category(id=1, name="person")]


class CocoPeople:
    """People with COCO's 17 joints. Others, in any order, are matched by name."""

    def __init__(self, uri: str) -> None:
        self.uri = uri = files.resolve(uri)
        if not (entry := files.stat(uri)) or entry.size > MAX_BYTES:
            raise UsageError(f"{uri} is missing or too large; expected a COCO file under 1 GB.")
        self.stamp = entry.stamp
        try:
            file = _File.model_validate_json(sheets.decode(uri, files.read_bytes(uri)))
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(
                f"{uri} is not a COCO keypoint file: at "
                f"{'.'.join(map(str, first['loc'])) or 'the top'}, "
                f"{first['msg'].lower()}."
            ) from None
        kinds = [c for c in file.categories if c.keypoints] or file.categories
        kinds = [c for c in kinds if c.name.lower() == "person"] or kinds
        if len(kinds) != 1:
            raise UsageError(f"{uri} must have one category called person, or one with keypoints.")
        self.category_id, self.ids = kinds[0].id, [image.id for image in file.images]
        names = [_SPELLINGS.get(_letters(name), name) for name in kinds[0].keypoints]
        self._names = names or list(COCO17.joints)
        known, others = set(self._names) & set(COCO17.joints), set(self._names) - set(COCO17.joints)
        if others and len(known) < len(COCO17.joints):
            log.warning(
                "Note: %s has joints that are not COCO's, and are left out: %s",
                uri,
                ", ".join(sorted(others))[:300],
            )
        if others and len(known) < _LEAST_MATCHED:
            raise UsageError(
                f"{uri} has the joints {names[:30]}; expected COCO's, such as left_wrist."
            )
        by_image = defaultdict(list)
        for annotation in file.annotations:
            if str(annotation.category_id) == str(self.category_id):
                by_image[str(annotation.image_id)].append(annotation)
        self._people = [by_image.pop(str(image.id), []) for image in file.images]
        if by_image:
            raise UsageError(
                f"{uri} has annotations of the image {min(by_image)}, which it does not list."
            )
        for annotation in (a for found in self._people for a in found):
            annotation.bbox = self._box(annotation)
        self.images = list(map(self._labelled, file.images, self._people))

    def _joints(self, annotation: _Annotation) -> np.ndarray:
        joints = np.zeros((len(COCO17.joints), 3))
        if annotation.keypoints:
            if len(annotation.keypoints) != 3 * len(self._names):
                raise UsageError(
                    f"{self.uri} has {len(annotation.keypoints)} keypoint values for a person in "
                    f"the image {annotation.image_id}; expected {3 * len(self._names)}."
                )
            given = np.reshape(annotation.keypoints, (-1, 3))
            joints[COCO17.indices(*self._names)] = given[np.isin(self._names, COCO17.joints)]
            joints[:, 2] = joints[:, 2] > 0
        return joints

    def _box(self, annotation: _Annotation) -> list[float]:
        """Tools that label only joints leave it empty, or at zero."""
        if len(box := annotation.bbox or [0.0] * 4) != 4:
            raise UsageError(
                f"{self.uri} has the bbox {box[:9]} in the image {annotation.image_id}; "
                "expected x, y, width, height."
            )
        if min(box[2:]) <= 0 and len(
            points := (joints := self._joints(annotation))[joints[:, 2] > 0, :2]
        ):
            around = boxes.of_hull(np.r_[points.min(0), points.max(0)], 2**20, 2**20)
            return [*around[:2].tolist(), *boxes.sides(around).tolist()]
        return box

    def _labelled(self, image: _Image, found: list[_Annotation]) -> Labelled:
        corners = np.reshape([a.bbox for a in found], (-1, 4))
        is_crowd = np.array([a.iscrowd for a in found], bool) | (corners[:, 2:].min(1) <= 0)
        corners[:, 2:] += corners[:, :2]
        joints = np.reshape([self._joints(a) for a in found], (-1, 17, 3)).astype(np.float32)
        size = (image.width, image.height) if image.width and image.height else None
        name = image.file_name.replace("\\", "/").removeprefix("./")
        return Labelled(name, size, corners[~is_crowd], joints[~is_crowd], corners[is_crowd])

    def for_scoring(self) -> dict[str, Any]:
        """With all that pycocotools needs, and images numbered by their place."""
        people = [
            {
                "image_id": number,
                "category_id": 1,
                "bbox": a.bbox,
                "area": a.area or MASK_SHARE * a.bbox[2] * a.bbox[3],
                "iscrowd": int(a.iscrowd),
                "keypoints": (joints := self._joints(a)).ravel().tolist(),
                "num_keypoints": int(joints[:, 2].sum()),
            }
            for number, found in enumerate(self._people)
            for a in found
        ]
        return {
            "info": {},
            "images": [{"id": number} for number in range(len(self.images))],
            "annotations": [{**person, "id": n} for n, person in enumerate(people, 1)],
            "categories": [{"id": 1}],
        }


def read_image(folder: str, image: Labelled) -> Frame:
    uri = files.join(folder, image.name)
    try:
        data = files.read_bytes(uri)
    except FileNotFoundError:
        raise UsageError(f"There is no image {uri}. File names start in --images.") from None
    if (
        not data
        or (rgb := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)) is None
    ):
        raise UsageError(f"{uri} cannot be read; expected a picture such as a JPEG or PNG.")
    if image.size not in (None, size := rgb.shape[1::-1]):
        raise UsageError(f"{uri} has the size {size}, but its annotations are for {image.size}.")
    return Frame.of(rgb)
