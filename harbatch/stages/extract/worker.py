"""Carries videos from bytes to pieces. It knows nothing of Ray: actors only schedule it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import cv2
import pyarrow as pa

from harbatch import tables
from harbatch.cluster.events import describe
from harbatch.errors import VideoError
from harbatch.pose import loading
from harbatch.pose.interfaces import PoseModels
from harbatch.pose.packs import Pack
from harbatch.settings import ExtractSettings
from harbatch.skeleton import SKELETONS
from harbatch.stages import keypoints
from harbatch.stages.extract.messages import Advance, Cut, Finished, Job, Saved, Using
from harbatch.stages.extract.pieces import Part, write_piece
from harbatch.stages.extract.ranges import RangeTracker
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.sources import MISSING, fingerprint
from harbatch.tracking.tracker import Tracker
from harbatch.video.opening import open_video

SAVE_INTERVAL_S = 60.0
REPORT_INTERVAL_S = 0.5

Result = tuple[Part, pa.Table]


def load_models(settings: ExtractSettings, pack: Pack, device: str, threads: int) -> PoseModels:
    cv2.setNumThreads(1)
    return loading.load(
        pack, device, exact=settings.exact, detect_size_px=settings.detect_size, threads=threads
    )


@dataclass
class Extractor:
    settings: ExtractSettings
    pack: Pack
    range_frames: int
    device: str
    threads: int

    def __post_init__(self) -> None:
        settings = self.settings
        self._decoder = (
            "pyav" if (settings.decoder, self.device) == ("nvdec", "cpu") else settings.decoder
        )
        self._folder = Folder(settings.out)
        self._skeleton = SKELETONS[settings.skeleton]
        self._schema = tables.keypoints(self._skeleton)
        self._models = load_models(settings, self.pack, self.device, self.threads)

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Using | Advance | Cut | Saved | Finished]:
        yield Using(self.device, self._models.precision, self._decoder)
        unsaved: list[Result] = []
        advance = Advance()
        saved_at = reported_at = time.monotonic()
        for job, file in _opened_ahead(jobs):
            for event in self._extract(job, file):
                now = time.monotonic()
                if isinstance(event, Advance):
                    advance += event
                    if now - reported_at > REPORT_INTERVAL_S:
                        yield advance
                        advance, reported_at = Advance(), now
                elif isinstance(event, Cut):
                    yield event
                elif event[0].is_whole:
                    unsaved.append(event)
                    advance += Advance(videos=1)
                else:  # a piece of its own, since it may wait long for the other ranges
                    yield Saved(write_piece(self._folder, [event]))
                if unsaved and now - saved_at > SAVE_INTERVAL_S:
                    yield Saved(write_piece(self._folder, unsaved))
                    unsaved, saved_at = [], now
        yield advance
        if unsaved:
            yield Saved(write_piece(self._folder, unsaved))
        yield Finished()

    def _extract(self, job: Job, early: IO[bytes] | None) -> Iterator[Advance | Cut | Result]:
        video, settings, mark = job.video, self.settings, ""
        tracker = Tracker(self._models, self._skeleton, exact=settings.exact, speed=video.speed)
        # Threads conceal damage differently from run to run, and a CPU worker has one core anyway.
        threads = self.threads if self.device == "cuda" else 1
        try:
            with early or video.open() as file:
                mark = fingerprint(file)
                with open_video(file, self._decoder, threads) as reader:
                    ranges = RangeTracker(job, reader, tracker, settings.fps, self.range_frames)
                    for event in ranges.run():
                        if isinstance(event, tuple):
                            part, people = event
                            part.fingerprint = mark
                            yield part, keypoints.to_table(people, video.video_id, self._schema)
                        else:
                            yield event
        except (VideoError, OSError) as error:
            is_own_fault = isinstance(error, VideoError) or video.stamp == MISSING
            failure = Part(
                video, error=describe(error), is_own_fault=is_own_fault, fingerprint=mark
            )
            yield failure, self._schema.empty_table()


def _opened_ahead(jobs: Sequence[Job]) -> Iterator[tuple[Job, IO[bytes] | None]]:
    """An S3 object starts to download when opened, so the next one is opened during this one."""
    with ExitStack() as stack:

        def early(job: Job) -> IO[bytes] | None:
            is_object = files.is_s3(job.video.uri) and job.video.size > 0
            return stack.enter_context(job.video.open()) if is_object else None

        upcoming = None
        for job, after in zip(jobs, [*jobs[1:], None], strict=True):
            file, upcoming = upcoming or early(job), after and early(after)
            yield job, file
