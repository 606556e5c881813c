"""Raw video in; keypoint Parquet, an Action Transformer and timed per-person action labels out."""

import importlib
from typing import TYPE_CHECKING, Any

from harbatch import privacy  # noqa: F401  (first, before any dependency is imported)
from harbatch.errors import HarbatchError, UsageError
from harbatch.version import VERSION as __version__

if TYPE_CHECKING:
    from harbatch.api import (
        build,
        doctor,
        eval,
        export,
        extract,
        forget,
        import_,
        jobs,
        label,
        pose_eval,
        pose_train,
        read_clips,
        read_keypoints,
        render,
        report,
        run,
        status,
        submit,
        train,
    )
    from harbatch.torch_dataset import ClipDataset

__all__ = [
    "ClipDataset",
    "HarbatchError",
    "UsageError",
    "__version__",
    "build",
    "doctor",
    "eval",
    "export",
    "extract",
    "forget",
    "import_",
    "jobs",
    "label",
    "pose_eval",
    "pose_train",
    "read_clips",
    "read_keypoints",
    "render",
    "report",
    "run",
    "status",
    "submit",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'harbatch' has no attribute {name!r}")
    module = "torch_dataset" if name == "ClipDataset" else "api"
    return getattr(importlib.import_module(f"harbatch.{module}"), name)
