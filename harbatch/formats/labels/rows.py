"""A label as a file states it, before it is tied to an extracted video."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LabelRow:
    where: str  # the file and line, for messages
    names: tuple[str, ...]  # what the video may be called, the most exact first
    label: str
    start_s: float | None = None  # with no times or frames, it is the whole video
    end_s: float | None = None
    frames: tuple[int, int] | None = None  # the first and the last, counted from 0
    frames_are_ticks: bool = False  # of a steady clock, and not the video's own frames
    track_id: int | None = None
    box: tuple[float, ...] | None = None  # in shares of the picture, at the middle of the span
    subject: str | None = None
    split: str | None = None
    is_complete: bool = True  # every event of its video is listed, so the rest is background
    # Public sets list videos that a user may lack, and that are often kept as one excerpt.
    optional: bool = False
    excerpt_s: tuple[float, float] | None = None
    # A spelling such as 1,250 has two readings. Both are kept until the video's length decides.
    thousands_s: float | None = None


@dataclass(frozen=True, slots=True)
class BadRow:
    where: str
    problem: str
    names: tuple[str, ...] = ()  # its video's, if it has them

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"
