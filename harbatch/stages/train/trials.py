"""One training from start to scores, as the driver describes it and as a worker reports it."""

import math
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from harbatch.action.spec import ModelSpec
from harbatch.settings import TrainSettings
from harbatch.stages.datasets import Datasets
from harbatch.stages.stored_model import StoredModel

_COPIES = 4  # the share in use, and the next one while it is read and packed


@dataclass(frozen=True)
class Trial:
    settings: TrainSettings
    data: Datasets
    spec: ModelSpec
    checkpoint: str = ""  # its name under `out`
    fold: int | None = None
    base: StoredModel | None = None  # to fine-tune

    @property
    def out(self) -> str:
        return self.settings.out

    @property
    def shares(self) -> int:
        """Into how many parts its clips must be divided, to fit in memory."""
        return math.ceil(self.data.size("train") * _COPIES / (self.settings.memory * 2**30))


@dataclass(frozen=True)
class Trained:
    model: StoredModel
    metrics: dict[str, Any]
    predictions: pa.Table
