"""Each command as a Python function. `settings` are its flags, with underscores for dashes.

A stage is imported when it is called, so that importing harbatch loads neither torch nor Ray.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from harbatch.settings import (
    BuildSettings,
    DoctorSettings,
    EvalSettings,
    ExportSettings,
    ExtractSettings,
    ImportSettings,
    LabelSettings,
    PoseEvalSettings,
    PoseTrainSettings,
    RenderSettings,
    ReportSettings,
    SubmitSettings,
    TrainSettings,
)

if TYPE_CHECKING:
    from harbatch.cluster.jobs import Job, Jobs
    from harbatch.diagnosis import Diagnosis
    from harbatch.formats.clips import ClipArrays
    from harbatch.job.estimating import Estimate
    from harbatch.job.running import JobSummary
    from harbatch.stages.build.card import Card
    from harbatch.stages.exporting import Exported
    from harbatch.stages.forget import Forgotten
    from harbatch.stages.label.evaluation import SegmentEvaluation
    from harbatch.stages.pose.driver import TrainedPack
    from harbatch.stages.pose.evaluation import PoseScores
    from harbatch.stages.status import Status
    from harbatch.stages.summary import VideoSummary
    from harbatch.stages.train.driver import TrainSummary
    from harbatch.stages.train.evaluation import Evaluation
    from harbatch.stages.train.importing import ImportedModel
    from harbatch.tracking.people import People

Place = str | os.PathLike[str]
Places = Place | Sequence[Place]


def extract(sources: Places, out: Place, **settings: Any) -> VideoSummary:
    """Find everyone in the videos, track them, and write their keypoints to Parquet."""
    from harbatch.stages.extract import driver

    return driver.extract(ExtractSettings.checked(sources=sources, out=out, **settings))


def build(keypoints: Places, labels: Places, out: Place, **settings: Any) -> Card:
    """Cut labelled keypoints into training clips of one person each."""
    from harbatch.stages.build import driver

    return driver.build(
        BuildSettings.checked(keypoints=keypoints, labels=labels, out=out, **settings)
    )


def train(datasets: Places, out: Place, **settings: Any) -> TrainSummary:
    """Train an Action Transformer on clips."""
    from harbatch.stages.train import driver

    return driver.train(TrainSettings.checked(datasets=datasets, out=out, **settings))


def eval(
    path: Place, dataset: Place | None = None, **settings: Any
) -> Evaluation | SegmentEvaluation:
    """Score a model on a dataset, or an output of `label` against `labels=`."""
    from harbatch.stages.label import evaluation as of_labels
    from harbatch.stages.train import evaluation as of_model

    checked = EvalSettings.checked(path=path, dataset=dataset, **settings)
    return of_model.evaluate(checked) if checked.dataset else of_labels.evaluate(checked)


def render(path: Place, video: Place, out: Place, **settings: Any) -> str:
    """Draw skeletons, ids and labels over a video. Returns the MP4 file's address."""
    from harbatch.views import render

    return render.render(RenderSettings.checked(path=path, video=video, out=out, **settings))


def report(path: Place, out: Place | None = None) -> str:
    """Write one self-contained HTML page about an output folder. Returns its address."""
    from harbatch.views import page

    return page.report(ReportSettings.checked(path=path, out=out))


def label(sources: Places, model: Place, out: Place, **settings: Any) -> VideoSummary:
    """Say who did what, and when."""
    from harbatch.stages.label import driver

    return driver.label(LabelSettings.checked(sources=sources, model=model, out=out, **settings))


def pose_eval(annotations: Place, images: Place, out: Place, **settings: Any) -> PoseScores:
    """Score a pack on COCO-format annotations, and write its results."""
    from harbatch.stages.pose import evaluation

    return evaluation.evaluate(
        PoseEvalSettings.checked(annotations=annotations, images=images, out=out, **settings)
    )


def pose_train(annotations: Place, images: Place, out: Place, **settings: Any) -> TrainedPack:
    """Train a top-down pack on COCO-format annotations."""
    from harbatch.stages.pose import driver

    return driver.train(
        PoseTrainSettings.checked(annotations=annotations, images=images, out=out, **settings)
    )


def run(job: Place, *, address: str | None = None, dry_run: bool = False) -> JobSummary | Estimate:
    """Run the stages of a job file in order, or with `dry_run`, check and estimate them."""
    if dry_run:
        from harbatch.job import estimating

        return estimating.estimate(os.fspath(job))
    from harbatch.job import running

    stages = {stage.__name__: stage for stage in (extract, build, train, label)}
    return running.run(os.fspath(job), address, stages)


def submit(job: Place, address: str, **settings: Any) -> Job:
    """Run a job file on a Ray cluster, and print its log until it ends."""
    from harbatch.job import submitting

    checked = SubmitSettings.checked(job=job, address=address, **settings)
    name, cluster = submitting.submit(checked), jobs(address)
    return cluster.get(name) if checked.no_wait else cluster.follow(name, partial(print, end=""))


def jobs(address: str) -> Jobs:
    """A cluster's jobs: `.all()`, `.get(id)`, `.follow(id, show)` and `.stop(id)`."""
    from harbatch.cluster.jobs import Jobs

    return Jobs(address)


def doctor(**settings: Any) -> Diagnosis:
    """Check devices, decoders, weights, storage and the cluster."""
    from harbatch import diagnosis

    return diagnosis.doctor(DoctorSettings.checked(**settings))


def status(out: Place) -> Status:
    """Progress, throughput and failures of an output, during a run or after it."""
    from harbatch.stages import status

    return status.status(os.fspath(out))


def forget(out: Place, videos: Places) -> Forgotten:
    """Erase videos' rows from an output, and keep those videos out of later runs."""
    from harbatch.stages import forget

    named = [videos] if isinstance(videos, str | os.PathLike) else videos
    return forget.forget(os.fspath(out), [os.fspath(video) for video in named])


def import_(
    format: str, path: Place, out: Place, **settings: Any
) -> Card | VideoSummary | ImportedModel:
    """Read another tool's files as a dataset, tracked keypoints or a model."""
    from harbatch.stages import importing

    return importing.import_(ImportSettings.checked(format=format, path=path, out=out, **settings))


def export(format: str, path: Place, out: Place, **settings: Any) -> Exported:
    """Write a dataset, keypoints or a model for another tool."""
    from harbatch.stages import exporting

    return exporting.export(ExportSettings.checked(format=format, path=path, out=out, **settings))


def read_keypoints(keypoints: Place, video: Place) -> People:
    """One video's rows as arrays. `video` is its id, or any unambiguous tail of its path."""
    from harbatch.stages.extraction import Extraction

    return Extraction.open(os.fspath(keypoints)).read(os.fspath(video))[1]


def read_clips(dataset: Place, split: str | None = None) -> ClipArrays:
    """A dataset's clips as arrays: all of them, or those of `train`, `val` or `test`."""
    from harbatch.stages import datasets

    return datasets.read_clips(os.fspath(dataset), split)
