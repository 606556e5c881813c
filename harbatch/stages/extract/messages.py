"""What the driver and the extraction workers say to each other. A task is a list of jobs."""

import operator
from dataclasses import dataclass, field

from harbatch.stages.extract.pieces import Part
from harbatch.storage.sources import Source


@dataclass(frozen=True)
class Job:
    video: Source
    number: int = 0  # the range to start at
    seek: bool = True  # if not, decode from the start, and carry on to the end
    hints: list[list[float]] = field(default_factory=list)


@dataclass(frozen=True)
class Using:
    device: str
    precision: str
    decoder: str


@dataclass(frozen=True)
class Cut:
    """The video is long: its other ranges can go to other workers."""

    video: Source
    count: int


@dataclass(frozen=True)
class Advance:
    frames: int = 0
    video_s: float = 0.0
    bytes: float = 0.0  # the share of the input that this stands for
    videos: int = 0  # finished, though perhaps not saved yet

    def __add__(self, other: "Advance") -> "Advance":
        return Advance(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Saved:
    parts: list[Part]


@dataclass(frozen=True)
class Finished:
    """The last event of a task that was not lost."""
