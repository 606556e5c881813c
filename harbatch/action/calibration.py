"""After training: honest confidences, and the limits beyond which a clip is `unknown`."""

from dataclasses import replace

import numpy as np
import torch

from harbatch.action import metrics, novelty
from harbatch.action.augmentation import Clips, vary
from harbatch.action.classifier import Classifier
from harbatch.skeleton import SKELETONS

KNOWN_REJECTED = 0.05  # of held-out clips, before the margin
NOVELTY_MARGIN = 1.5  # a few held-out people show only some of the ways in which people differ
MAX_OVER_MEDIAN = 2.0
NEAREST_CLASS_SHARE = 0.5
MAX_CONFIDENCE_LIMIT = 0.4  # a right answer that is torn between two like classes scores near 0.5


@torch.no_grad()
def calibrate(model: Classifier, clips: Clips, held_out: np.ndarray, labels: np.ndarray) -> None:
    """`clips` are training clips. With no held-out ones, varied training clips stand in."""

    def varied(rows: torch.Tensor) -> torch.Tensor:
        chosen = rows[torch.randint(len(rows), (novelty.EXAMPLES,), device=rows.device)]
        return vary(clips.recut(chosen), SKELETONS[model.spec.skeleton])

    torch.manual_seed(0)
    everything = torch.arange(len(clips.labels), device=clips.labels.device)
    members = (everything[clips.labels == n] for n in range(len(model.spec.classes)))
    examples = (varied(rows if len(rows) else everything) for rows in members)
    model.novelty.remember(torch.stack([novelty.describe(model.features(x), x) for x in examples]))
    if len(labels) and model.spec.features == "auto":
        model.spec = replace(
            model.spec, temperature=metrics.temperature(model.logits(held_out).numpy(), labels)
        )

    model.spec = replace(model.spec, max_novelty=1.0)
    probabilities, distances = model.judge(
        held_out if len(labels) else varied(everything).cpu().numpy()
    )
    margin = NOVELTY_MARGIN if len(labels) else 1.25 * NOVELTY_MARGIN
    # Among few clips, one with a tracking glitch would set the quantile.
    reach = min(np.quantile(distances, 1 - KNOWN_REJECTED), MAX_OVER_MEDIAN * np.median(distances))
    # However alike the held-out clips, a motion is not novel if it is nearer than other classes.
    least = max(NEAREST_CLASS_SHARE * model.novelty.between_classes(), 1e-6)
    model.spec = replace(
        model.spec,
        max_novelty=float(max(least, margin * reach)),
        min_confidence=float(
            min(MAX_CONFIDENCE_LIMIT, np.quantile(probabilities.max(1), KNOWN_REJECTED) / margin)
        ),
    )
