"""An output of `build`, as arrays."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from harbatch import tables
from harbatch.errors import UsageError
from harbatch.formats.clips import ClipArrays
from harbatch.skeleton import SKELETONS
from harbatch.stages.build.card import SPLITS, Card
from harbatch.storage.folder import Folder, row_groups

FLOAT64_KEYPOINTS = "keypoints_float64"  # a column of imports whose arrays had that precision


def read_clips(uri: str, split: str | None) -> ClipArrays:
    if split not in (None, *SPLITS):
        raise UsageError(f"The split is {split!r}; expected {', '.join(SPLITS)} or None.")
    return read_arrays([Card.read(Folder(uri))], split)


def read_arrays(
    cards: Sequence[Card], split: str | None = None, as_imported: bool = False
) -> ClipArrays:
    """Datasets of one skeleton and length, end to end. Their classes are united by name."""
    skeleton = SKELETONS[cards[0].skeleton]
    empty = tables.clips(skeleton, cards[0].length).empty_table()
    names = [
        field.name for field in dataclasses.fields(ClipArrays) if field.name in empty.column_names
    ]
    parts = {name: [tables.to_numpy(empty[name])] for name in names}
    for uri in (Folder(card.out) / name for card in cards for name in card.files):
        for table in row_groups(uri):
            if split:
                table = table.filter(pc.equal(table["split"], split))
            for name in names:
                parts[name].append(tables.to_numpy(table[name]))
            if as_imported and FLOAT64_KEYPOINTS in table.column_names:
                shape = parts["keypoints"][-1].shape
                parts["keypoints"][-1] = tables.to_numpy(table[FLOAT64_KEYPOINTS]).reshape(shape)
    columns = {name: np.concatenate(parts.pop(name)) for name in names}
    label_ids = {name: n for n, name in enumerate(united_classes(cards))}
    columns["label_id"] = np.array([label_ids[name] for name in columns["label"]], np.int64)
    return ClipArrays(skeleton, list(label_ids), **columns)


def united_classes(cards: Sequence[Card]) -> list[str]:
    return list(dict.fromkeys(name for card in cards for name in card.classes))


def continues(clips: ClipArrays) -> np.ndarray:
    """For each clip, whether it carries on the same person's action from the clip before."""
    same = np.isclose(clips.start_s[1:], clips.end_s[:-1], 0, 1e-4)
    for values in (clips.video_id, clips.track_id, clips.label_id):
        same &= values[1:] == values[:-1]
    return np.r_[False, same][: len(clips)]
