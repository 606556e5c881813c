"""Where a later label file speaks of the same person and time, it replaces an earlier one.

This is decided on clips, since only then is it known which person each row means.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harbatch.stages.build.cutting import Block


def replaced(clips: np.ndarray, blocks: Sequence[Block]) -> np.ndarray:
    """A mask of the clips that lie mostly within a correction, or hold most of one."""
    mask = np.zeros(len(clips), bool)
    sources = np.array([block.annotation.source for block in blocks])[clips["block"]]
    corrections = defaultdict(list)
    for number, track in set(clips[["block", "track"]][sources > 0].tolist()):
        corrections[blocks[number].annotation.video.video_id, track].append(blocks[number])
    for n, (number, track, start, length, _) in enumerate(clips.tolist() if corrections else ()):
        own = blocks[number].annotation
        for other in corrections.get((own.video.video_id, track), ()):
            shared = min(start + length, other.end) - max(start, other.first)
            if other.annotation.source > own.source:
                mask[n] |= 2 * shared >= min(length, other.end - other.first)
    return mask
