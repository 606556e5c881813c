"""Raw video in; keypoint Parquet, an Action Transformer and timed per-person action labels out."""

import importlib
from typing import TYPE_CHECKING, Any

from harbatch import privacy  # noqa: F401  (first, before any dependency is imported)
from harbatch.errors import HarbatchError, UsageError
from harbatch.version import VERSION as __version__

if TYPE_CHECKING:
    from harbatch.api import build, extract, forget, label, status, train

__all__ = [
    "HarbatchError",
    "UsageError",
    "__version__",
    "build",
    "extract",
    "forget",
    "label",
    "status",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'harbatch' has no attribute {name!r}")
    return getattr(importlib.import_module("harbatch.api"), name)
