"""MOTChallenge's text: frame, id, left, top, width, height, confidence. All count from 1."""

from typing import IO

import numpy as np

from harbatch.pose import boxes
from harbatch.tracking.people import People


def write(file: IO[bytes], people: People) -> None:
    columns = [
        people.frame + 1,
        people.track_id + 1,
        people.box[:, :2] + 1,
        boxes.sides(people.box),
        people.score,
    ]
    np.savetxt(file, np.column_stack(columns), "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")
