"""Train, validation and test splits that never part a subject's clips, or else a video's."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from harbatch.stages.build.annotations import Annotation
from harbatch.stages.build.card import SPLITS

_PASSES = 4


def assign(
    annotations: Sequence[Annotation], clips: Sequence[int], val: float, test: float, seed: int
) -> list[str]:
    """The split of each annotation, given how many clips it has. Stated splits are kept."""
    groups = _groups(annotations)
    stated: dict[Hashable, str] = {}
    counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for group, annotation, count in zip(groups, annotations, clips, strict=True):
        if annotation.split:
            stated.setdefault(group, annotation.split)
        counts[group][annotation.label] += count
    shares = {"train": 1 - val - test, "val": val, "test": test}
    chosen = _balanced(counts, stated, {s: share for s, share in shares.items() if share}, seed)
    return [a.split or chosen[group] for a, group in zip(annotations, groups, strict=True)]


def _groups(annotations: Sequence[Annotation]) -> list[Hashable]:
    """Clips with no subject may show any subject of their video, so they bind those together."""
    keys = [
        ("subject", a.subject) if a.subject else ("video", a.video.video_id) for a in annotations
    ]
    sets = DisjointSet(keys)
    for key, annotation in zip(keys, annotations, strict=True):
        if (video := ("video", annotation.video.video_id)) in sets:
            sets.merge(key, video)
    return [sets[key] for key in keys]


def _balanced(
    counts: Mapping[Hashable, Counter[str]],
    stated: Mapping[Hashable, str],
    shares: Mapping[str, float],
    seed: int,
) -> dict[Hashable, str]:
    """Moves groups, in a seeded order, while that brings each class nearer to the shares."""
    chosen = {group: stated.get(group, "train") for group in counts}
    held: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    totals: Counter[str] = Counter()
    for group, classes in counts.items():
        held[chosen[group]].update(classes)
        totals.update(classes)
    free = sorted((group for group in counts if group not in stated), key=str)
    random.Random(seed).shuffle(free)

    def cost(group: Hashable, target: str) -> float:
        """How much a move adds to the squared distance from the shares."""
        source, change = chosen[group], 0.0
        for name, count in counts[group].items():
            if source == "train" and held[source][name] == count:
                return float("inf")  # a class that is never trained on cannot be learnt
            for split, step in ((source, -count), (target, count)):
                before = held[split][name] / totals[name] - shares[split]
                change += ((before + step / totals[name]) ** 2 - before**2) / shares[split]
        return change

    def move(group: Hashable, target: str) -> None:
        held[chosen[group]].subtract(counts[group])
        held[target].update(counts[group])
        chosen[group] = target

    for _ in range(_PASSES):
        moved = False
        for group in free:
            options = [(cost(group, split), split) for split in shares if split != chosen[group]]
            if options and (best := min(options))[0] < -1e-12:
                move(group, best[1])
                moved = True
        if not moved:
            break
    for split in ("test", "val"):  # with few groups, the nearest to a small share is none at all
        spare = [group for group in free if chosen[group] == "train"]
        if split in shares and not held[split].total() and spare:
            group = min(spare, key=lambda group: cost(group, split))
            if cost(group, split) < float("inf"):
                move(group, split)
    return chosen
