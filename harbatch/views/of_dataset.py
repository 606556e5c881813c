"""The report of a dataset: its balance, and what each class looks like."""

from collections import Counter
from typing import Any

from harbatch.formats.clips import ClipArrays
from harbatch.stages.build.card import PEOPLE_MAY_OVERLAP, SPLITS
from harbatch.stages.datasets import Datasets
from harbatch.views import parts
from harbatch.views.parts import Section

CLIPS_FOR_A_CLASS, MAX_CLIPS = 4, 400


def sections(uri: str) -> list[Section]:
    data = Datasets.open([uri])
    (card,) = data.cards
    values = {f"{split} clips": f"{card.count(split):,}" for split in SPLITS}
    values |= {"classes": f"{len(card.classes):,}", "subjects": f"{len(card.by_subject):,}"}
    values["a clip"] = f"{card.length / card.fps:.2f} s"

    def balance(counts: dict[str, dict[str, int]]) -> list[tuple[str, list[int], str]]:
        return [
            (k, [row.get(s, 0) for s in SPLITS], f"{sum(row.values()):,}")
            for k, row in counts.items()
        ]

    clips = _examples(data)
    return [
        parts.figures(values, card.notes + [PEOPLE_MAY_OVERLAP] * card.people_may_overlap),
        parts.bars("Clips by class", balance(card.by_class), SPLITS),
        parts.gallery(
            "Examples", clips, parts.sampled(len(clips), sum(map(card.count, SPLITS)), "clips")
        ),
        *(
            [parts.bars("Clips by subject", balance(card.by_subject), SPLITS)]
            if card.by_subject
            else []
        ),
        *(
            [parts.table("Dropped", ["reason", "count"], list(card.dropped.items()))]
            if card.dropped
            else []
        ),
    ]


def clip(clips: ClipArrays, row: int, fps: float, caption: str, detail: str) -> dict[str, Any]:
    frames = clips.keypoints[row, : clips.length[row]]
    step = -(-len(frames) // 60)
    return parts.animation({0: frames[::step]}, clips.skeleton, fps / step) | {
        "caption": caption,
        "detail": detail,
    }


def _examples(data: Datasets) -> list[dict[str, Any]]:
    """From different videos. Row groups that have no class still wanted are not read."""
    each = max(1, min(CLIPS_FOR_A_CLASS, MAX_CLIPS // len(data.classes)))
    wanted, videos, found = Counter(dict.fromkeys(data.classes[:MAX_CLIPS], each)), set(), []
    for group in data.groups(among=("label", wanted)):
        if not +wanted:
            break
        clips = data.read(groups=[group])
        for row, key in enumerate(zip(clips.label, clips.video_id, strict=True)):
            if wanted[key[0]] > 0 and key not in videos:
                wanted[key[0]] -= 1
                videos.add(key)
                detail = f"{clips.subject[row] or clips.video_id[row][:8]}, {clips.split[row]}"
                found.append(
                    (clips.label_id[row], clip(clips, row, data.cards[0].fps, key[0], detail))
                )
        wanted -= Counter()  # drops those that have enough
    return [example for _, example in sorted(found, key=lambda pair: pair[0])]
