"""Everything that users can set. Flags, Python arguments and JSON Schemas all come from here."""

import difflib
import os
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from harbatch.errors import UsageError


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _not_blank(value: Any) -> Any:
    if value == "":
        raise ValueError("expected a path or an s3:// address")
    return value


Uri = Annotated[str, BeforeValidator(_not_blank), BeforeValidator(_text)]
Uris = Annotated[list[Uri], BeforeValidator(_listed), Field(min_length=1)]
Device = Literal["auto", "cpu", "cuda"]
Decoder = Literal["pyav", "decord", "nvdec"]


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


class Settings(BaseModel):
    arguments: ClassVar[int] = 1  # how many of its own first fields are positional

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError("\n".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        if not problem["loc"]:
            return problem["msg"].removeprefix("Value error, ")
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, 1)
            hint = (
                f"Did you mean {close[0]}?" if close else f"Expected {', '.join(cls.model_fields)}."
            )
            return f"There is no setting called {name}. {hint}"
        if problem["type"] == "missing":
            return f"{flag(name)} is required."
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"{flag(name)} is {problem['input']!r}; {reason}."


class Compute(Settings):
    device: Device = "auto"
    """Where networks run. `auto` takes GPUs if there are any."""
    address: str | None = None
    """The Ray cluster to join. Without one, a private local Ray is started."""
    workers: int | None = Field(None, ge=0)
    """How many Ray actors, by default as many as help. 0 works in this process, without Ray."""
    actors_per_gpu: int | None = Field(None, ge=1, le=64)
    """How many actors share each GPU. By default one for each two of its cores, at most 8."""


class Reading(Compute):
    decoder: Decoder = "pyav"
    """The video reader. `nvdec` is PyAV on a GPU's own decoder."""
    videos_per_shard: int = Field(10_000, ge=1)
    """The most videos in one Parquet file. A file is also closed at about 64 MB."""
    stall_timeout: float = Field(300, gt=0)
    """Seconds without progress after which a worker counts as hung and is replaced."""


class ExtractSettings(Reading):
    """Find everyone in the videos, track them, and write their keypoints to Parquet."""

    sources: Uris
    """Video files, folders, globs, or lists of these in text, CSV or Parquet files."""
    out: Uri
    """The folder for the `keypoints` and `videos` tables."""
    models: Uri = "rtm-s"
    """The model pack: one that `harbatch models` lists, or a folder."""
    exact: bool = False
    """Detect and estimate on every frame, in fp32. Several times slower."""
    fps: float | None = Field(None, gt=0)
    """Keep at most this many frames a second, chosen by timestamp."""
    skeleton: Literal["body25", "coco17"] = "body25"
    """The joint layout: OpenPose's 25, or COCO's 17."""
    detect_size: int | None = Field(None, ge=64, le=4096)
    """The longer side at which the detector sees a frame. Raise it for distant people."""


class BuildSettings(Compute):
    """Cut labelled keypoints into training clips of one person each."""

    keypoints: Uris
    """Output folders of `extract`."""
    labels: Uris
    """A label file, or `folders` where each video's folder names its class. Can be repeated."""
    out: Uri
    """The folder for the dataset."""
    val: float = Field(0.15, ge=0, lt=1)
    """The share of subjects, or else of videos, held out for validation."""
    test: float = Field(0.2, ge=0, lt=1)
    """The share held out for testing."""
    seed: int = Field(0, ge=0)
    """Decides the split, and which background clips are kept."""
    subject_pattern: str | None = None
    """A regular expression whose first group, searched in a video's path, is its subject."""
    people: Literal["main", "all"] = "main"
    """Whom a label with no track or box describes: the main actor, or everyone in view."""
    background: Literal["auto", "yes", "no"] = "auto"
    """Make a class of unlabelled stretches. `auto` does so when there is only one class."""
    background_ratio: float = Field(3, gt=0)
    """The most background clips for each clip of the largest class."""
    length: int = Field(30, ge=2, le=1000)
    """Frames in a clip."""
    stride: int | None = Field(None, ge=1)
    """Frames from one clip's start to the next. By default clips do not overlap."""
    fps: float | None = Field(None, gt=0, le=1000)
    """The clips' frame rate. By default the median of the labelled videos, at most 30."""
    label_fps: float | None = Field(None, gt=0)
    """The rate at which a label file counts frames, if it is not each video's own."""
    skip_bad_rows: bool = False
    """Leave out label rows that cannot be used, and list them, instead of stopping."""

    @field_validator("subject_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"expected a regular expression ({error})") from None
        return pattern

    @model_validator(mode="after")
    def _leaves_training_clips(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError(
                f"--val and --test add up to {self.val + self.test:g}; expected under 1."
            )
        return self


class TrainSettings(Compute):
    """Train an Action Transformer on clips."""

    datasets: Uris
    """Output folders of `build`."""
    out: Uri
    """The folder for the model."""
    arch: Literal["act", "convact"] | None = None
    """AcT, which is the default, or AcT with a convolution in front."""
    size: Literal["micro", "small", "base", "large"] | None = None
    """The model's size. By default micro."""
    recipe: Literal["auto", "paper"] = "auto"
    """The features, augmentation and schedule. `paper` reproduces the AcT paper's."""
    from_: Uri | None = None
    """A model to fine-tune. Its architecture is kept, and its classes may differ."""
    points: Literal["13", "all"] = "13"
    """With --recipe paper: 13 merged points, or all 23 of body25 or 17 of coco17."""
    skeleton: Literal["body25", "coco17"] | None = None
    """The joints that the model takes. By default the datasets' own."""
    seeds: int = Field(1, ge=1, le=100)
    """Train this many times in parallel, to report the spread. The first model is kept."""
    folds: int | None = Field(None, ge=2, le=100)
    """Also cross-validate in this many folds of the training and validation subjects."""
    memory: float = Field(8, gt=0)
    """GB that a worker may use for clips. More clips than fit are streamed."""
    epochs: int | None = Field(None, ge=1)
    """Passes over the training clips. By default it is set from their number."""
    seed: int = Field(0, ge=0)
    """Decides the first weights, the order of clips and their augmentation."""


class EvalSettings(Settings):
    """Score a model on a dataset, or an output of `label` against your own labels."""

    arguments: ClassVar[int] = 2

    path: Uri
    """An output folder of `train`, or with --labels, of `label`."""
    dataset: Uri | None = None
    """For a model: an output folder of `build`."""
    labels: Uris | None = None
    """For an output of `label`: the true labels, in any form that `build` takes."""
    split: Literal["train", "val", "test"] = "test"
    """The clips to score."""
    out: Uri | None = None
    """A folder for metrics.json, and a model's predictions and confusion matrix."""

    @model_validator(mode="after")
    def _has_one_truth(self) -> Self:
        if (self.dataset is None) == (self.labels is None):
            raise ValueError("Expected either `eval MODEL DATASET` or `eval LABELS --labels FILE`.")
        return self


class RenderSettings(Settings):
    """Draw skeletons, ids and labels over a video, as an MP4 that browsers play."""

    arguments: ClassVar[int] = 2

    path: Uri
    """An output folder of `extract` or `label`."""
    video: Uri
    """Any unambiguous tail of the video's path."""
    out: Uri
    """The MP4 file to write."""
    start: float = Field(0, ge=0)
    """Where to begin, in seconds."""
    end: float | None = Field(None, gt=0)
    """Where to end, in seconds."""
    skeleton_only: bool = False
    """Leave the picture out, for footage that must stay private."""


class ReportSettings(Settings):
    """Write one HTML page, which needs no server or network, about any output folder."""

    path: Uri
    """An output folder of `extract`, `build`, `train` or `label`."""
    out: Uri | None = None
    """The HTML file to write. By default report.html in that folder."""


class LabelSettings(Reading):
    """Say who did what, and when."""

    sources: Uris
    """Videos, given as for `extract`, or one output folder of `extract`."""
    model: Uri
    """An output folder of `train`."""
    out: Uri
    """The folder for the `segments`, `windows` and `videos` tables."""
    models: Uri | None = None
    """The pack for extraction. By default it is the one that the model was trained on."""
    threshold: Annotated[list[str], BeforeValidator(_listed)] | None = None
    """CLASS=0.8: below this confidence the class is `unknown`. Can be repeated."""


class ImportSettings(Settings):
    """Read mpose as a dataset, openpose or alphapose as keypoints, or a Keras act as a model."""

    arguments: ClassVar[int] = 2

    format: Literal["mpose", "openpose", "alphapose", "act"]
    """The files' format."""
    path: Uri
    """A file, a folder, or a zip or tar archive."""
    out: Uri
    """The folder for the dataset, keypoints or model."""
    fps: float | None = Field(None, gt=0, le=10_000)
    """The videos' frame rate. Required, except for mpose, where 25 is assumed."""
    size: str | None = Field(None, pattern=r"^[1-9]\d{0,4}[xX][1-9]\d{0,4}$")
    """openpose, alphapose: the videos' size, as 1920x1080. By default what the poses span."""
    classes: Uri | None = None
    """mpose, act: a file with one class name on each line. By default MPOSE2021's 20."""
    split: int = Field(1, ge=1)
    """mpose: which split to take from an extractor's folder or archive."""
    models: str | None = None
    """act: the pack with which `label` is to extract keypoints for it."""
    layout: Literal["openpose", "posenet", "movenet"] | None = None
    """act: the extractor that it was trained on. By default openpose."""


class ExportSettings(Settings):
    """Write a dataset (mpose, pyskl, mmaction2), a model (onnx), labels (csv, vtt, label-studio)
    or keypoints (csv, openpose, coco, mot) for another tool."""

    arguments: ClassVar[int] = 2

    format: Literal[
        "mpose",
        "pyskl",
        "mmaction2",
        "openpose",
        "coco",
        "mot",
        "csv",
        "onnx",
        "vtt",
        "label-studio",
    ]
    """The format to write."""
    path: Uri
    """An output folder of the stage that the format needs."""
    out: Uri
    """The folder to write to."""
    layout: Literal["openpose", "posenet", "movenet"] | None = None
    """mpose: the extractor whose joints and folder to use. By default the dataset's own."""
    video: Uris | None = None
    """Keypoints and labels: only this video, by any tail of its path. Can be repeated."""
    every: float = Field(1, gt=0)
    """coco: seconds between the frames that are saved."""


class SubmitSettings(Settings):
    """Run a job file on a Ray cluster, follow its log, and exit as it does."""

    job: Uri
    """A YAML job file."""
    address: str
    """The cluster's dashboard, as http://HOST:8265."""
    no_wait: bool = False
    """Print the job's id and return at once."""
    install: Literal["auto", "yes", "no"] = "auto"
    """Install dependencies on the nodes. `auto` does so if the head node lacks any."""


class DoctorSettings(Settings):
    """Check devices, decoders, weights, storage and the cluster, and say how to mend them."""

    arguments: ClassVar[int] = 0

    out: Uri | None = None
    """A folder or s3:// address to try writing in. By default the current folder."""
    address: str | None = None
    """A cluster's dashboard (http://HOST:8265), or its Ray address. By default a local Ray."""
    models: Uri = "rtm-s"
    """The pack to try."""


class PoseEvalSettings(Settings):
    """Score a pack on COCO-format annotations, and write its results in COCO's format."""

    annotations: Uri
    """A COCO keypoint file."""
    images: Uri
    """The folder in which its file names start."""
    out: Uri
    """The JSON file for the results."""
    models: Uri = "rtm-s"
    """The model pack: one that `harbatch models` lists, or a folder."""
    exact: bool = False
    """Run in fp32, as `extract --exact` does."""
    detect_size: int | None = Field(None, ge=64, le=4096)
    """The longer side at which the detector sees an image."""
    device: Device = "auto"
    """Where networks run. `auto` takes a GPU if there is one."""


class PoseTrainSettings(Compute):
    """Train a top-down pack, a detector and an estimator, on COCO-format annotations."""

    annotations: Uri
    """A COCO keypoint file, such as `export coco` writes."""
    images: Uri
    """The folder in which its file names start."""
    out: Uri
    """The folder for the pack."""
    part: Literal["both", "detector", "estimator"] = "both"
    """What to train. The other part is that of --from, or else of rtm-s."""
    from_: Uri | None = None
    """A trained pack to go on from, or a folder with a Darknet .cfg and .weights."""
    backbone: Literal["resnet18", "darknet53"] = "resnet18"
    """The detector's. darknet53 has no ImageNet weights, so it needs far more data."""
    detect_size: int = Field(416, ge=64, le=1280, multiple_of=32)
    """The longer side at which the detector sees a frame."""
    crop_size: Literal["128x96", "256x192", "384x288"] = "256x192"
    """The height and width at which the estimator sees a person."""
    no_transformer: bool = False
    """Leave out the spatial transformer, and with it the parallel branch."""
    no_hard_mining: bool = False
    """Refine on all joints, in place of each person's worst eight."""
    steps: int | None = Field(None, ge=1)
    """For each part. By default 70 passes over the data, and at least 2,000."""
    batch: int = Field(16, ge=2, le=4096)
    """Examples in a step, for each worker."""
    seed: int = Field(0, ge=0)
    """Decides the first weights, the order of examples and their augmentation."""
