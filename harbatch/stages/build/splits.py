"""Train, validation and test splits that never part a subject's clips, or else a video's."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from harbatch.settings import BuildSettings
from harbatch.stages.build.card import SPLITS
from harbatch.stages.build.cutting import Block

_PASSES = 4


def assign(blocks: Sequence[Block], clips: Sequence[int], settings: BuildSettings) -> list[str]:
    """The split of each block, given how many clips it has. Stated splits are kept."""
    annotations = [block.annotation for block in blocks]
    keys, sets = _groups(blocks, clips)
    own: dict[Hashable, str] = {}
    for key, annotation in zip(keys, annotations, strict=True):
        if annotation.split:  # even if that row gave no clip
            own.setdefault(key, annotation.split)
    stated = {sets[key]: split for key, split in own.items()}
    counts: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for key, annotation, count in zip(keys, annotations, clips, strict=True):
        if count:
            counts[sets[key]][annotation.label] += count
    shares = {"train": 1 - settings.val - settings.test, "val": settings.val, "test": settings.test}
    chosen = _balanced(
        counts, stated, {s: share for s, share in shares.items() if share}, settings.seed
    )
    return [
        a.split or own.get(key) or chosen.get(sets[key], "train")
        for a, key in zip(annotations, keys, strict=True)
    ]


def _groups(blocks: Sequence[Block], clips: Sequence[int]) -> tuple[list[Hashable], DisjointSet]:
    """Each block's subject or video, and which of those must stay together.

    Copies of a video are one video. Clips that could show any of a video's subjects bind all.
    """
    videos = [(b.annotation.video.bytes, b.annotation.video.fingerprint) for b in blocks]
    keys: list[Hashable] = [
        b.annotation.subject or video for b, video in zip(blocks, videos, strict=True)
    ]
    mixed = set()
    latest: dict[Hashable, tuple[float, str | None]] = {}
    for n in sorted(range(len(blocks)), key=lambda n: blocks[n].annotation.start_s):
        annotation, video = blocks[n].annotation, videos[n]
        if clips[n] and annotation.track_id is None and not annotation.box:
            end_s, subject = latest.get(video, (0.0, None))
            overlaps_another = annotation.start_s < end_s and annotation.subject != subject
            if blocks[n].everyone or overlaps_another:
                mixed.add(video)
            if annotation.end_s > end_s:
                latest[video] = (annotation.end_s, annotation.subject)
    sets = DisjointSet([*keys, *mixed])
    for key, video in zip(keys, videos, strict=True):
        if video in sets:
            sets.merge(key, video)
    return keys, sets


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
