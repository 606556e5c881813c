"""What describes a model apart from its weights. It needs no torch, so drivers can use it."""

from dataclasses import dataclass, field
from typing import Any

from harbatch.errors import UsageError
from harbatch.skeleton import BODY25, COCO17, Skeleton

HEAD_WIDTH = 64


@dataclass(frozen=True)
class Size:
    heads: int
    layers: int
    classifier_width: int
    dropout: float

    @property
    def width(self) -> int:
        return self.heads * HEAD_WIDTH


SIZES = {
    "micro": Size(heads=1, layers=4, classifier_width=256, dropout=0.3),
    "small": Size(heads=2, layers=5, classifier_width=256, dropout=0.3),
    "base": Size(heads=3, layers=6, classifier_width=256, dropout=0.3),
    "large": Size(heads=4, layers=6, classifier_width=512, dropout=0.4),
}


@dataclass(frozen=True)
class ModelSpec:
    """All of `model.json`, but for the format and the weights' hash."""

    classes: list[str]
    skeleton: str
    fps: float
    length: int
    size: str
    pack: str
    extraction: dict[str, Any]  # the other settings that made its training keypoints
    arch: str = "act"
    features: str = "auto"  # or the paper's: paper-13, paper-all
    # Not in the repr, by whose hash stored labels know their model: the weights already show it.
    frames_per_token: int = field(default=1, repr=False)
    temperature: float = 1.0
    # Beyond these, a segment is `unknown`. Training sets them from held-out clips.
    min_confidence: float = 0.5
    max_novelty: float = 1.0

    def check_skeleton(self, given: Skeleton, where: str) -> None:
        """Any skeleton will do that has the joints which the features read."""
        if (self.skeleton, given) == (BODY25.name, COCO17) and self.features != "auto":
            raise UsageError(
                f"{where} has the skeleton coco17, but the model needs body25: the "
                "paper's OpenPose "
                "features use the feet. Extract with --skeleton body25."
            )
