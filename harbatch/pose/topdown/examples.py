"""Training examples, with the paper's augmentation. Each depends on its random numbers alone."""

from dataclasses import dataclass

import numpy as np

from harbatch.pose import boxes, cutting
from harbatch.pose.detection import PADDING
from harbatch.pose.estimation import MARGIN
from harbatch.skeleton import COCO17
from harbatch.video.frame import Frame

MAX_TURN = np.radians(45)
SCALES = (0.7, 1.0, 1.35)
SHIFT = 0.08  # of the box, since a tracker's boxes are guesses
EMPTY_SHARE = 0.06  # of crops, which teach it to be unsure when a person has left
_FAR = 9.0  # a place outside any crop


@dataclass(frozen=True)
class Labelled:
    """An image's annotations."""

    name: str
    size: tuple[int, int] | None
    boxes: np.ndarray  # (people, 4)
    joints: np.ndarray  # (people, 17, 3), where the last is 1 for a labelled joint
    crowds: np.ndarray  # (regions, 4)


def _within(points: np.ndarray, region: np.ndarray, turn: float = 0) -> np.ndarray:
    """From -1 to 1 across a region, as `Frame.rgb` turns it. x1 beyond x2 is a mirror."""
    cos, sin = np.cos(turn), np.sin(turn)
    return (points - boxes.centres(region)) @ [[cos, -sin], [sin, cos]] / boxes.sides(region) * 2


def for_estimator(
    frame: Frame, image: Labelled, person: int, size: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A crop, its joints, and its joints were it upright and framed by the true box."""
    ideal, joints = (
        boxes.grown(image.boxes[person], MARGIN, size[0] / size[1]),
        image.joints[person],
    )
    if random.random() < EMPTY_SHARE:
        region = boxes.around(random.random(2) * frame.bounds[2:], boxes.sides(ideal))
        if not boxes.shared_areas(region[None], np.vstack([image.boxes, image.crowds])).any():
            nobody = np.tile([_FAR, _FAR, 1], (len(joints), 1))
            return frame.rgb(region, size), nobody, nobody * [1, 1, 0]
    if random.random() < 0.5:
        ideal, joints = ideal[[2, 1, 0, 3]], joints[COCO17.mirrored]
    turn = random.triangular(-MAX_TURN, 0, MAX_TURN)
    centre = boxes.centres(ideal) + random.uniform(-SHIFT, SHIFT, 2) * boxes.sides(ideal)
    region = boxes.around(centre, boxes.sides(ideal) * random.choice(SCALES))
    seen, centred = _within(joints[:, :2], region, turn), _within(joints[:, :2], ideal)
    return frame.rgb(region, size, turn), np.c_[seen, joints[:, 2]], np.c_[centred, joints[:, 2]]


def for_detector(
    frame: Frame, image: Labelled, size_px: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A square picture, its people, and its regions to ignore. Upright boxes cannot be turned."""
    side = round(size_px * random.choice(SCALES))
    scale, size = cutting.fitted(frame, (side, side))
    region, found = np.array(frame.bounds), np.vstack([image.boxes, image.crowds])
    if random.random() < 0.5:
        region = region[[2, 1, 0, 3]]
        found = found[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [frame.width, 0] * 2
    x, y = (round(random.random() * (size_px - length)) for length in size)
    picture = np.full((size_px, size_px, 3), PADDING, np.uint8)
    part = frame.rgb(region, size)[max(0, -y) : size_px - y, max(0, -x) : size_px - x]
    picture[max(0, y) :, max(0, x) :][: part.shape[0], : part.shape[1]] = part
    whole = found * scale + [x, y, x, y]
    shown = boxes.clipped(whole, size_px, size_px)
    is_person = (np.arange(len(found)) < len(image.boxes)) & (boxes.sides(shown).min(1) >= 2)
    is_person &= boxes.areas(shown) > 0.3 * boxes.areas(whole)
    return picture, shown[is_person], shown[~is_person]
