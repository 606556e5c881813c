"""The skeleton pickle that PYSKL and MMAction2 train from."""

import io
import pickle
from typing import Any

import numpy as np

from harbatch.formats.clips import ClipArrays
from harbatch.skeleton import COCO17, convert


class _AnyNumpy(pickle.Pickler):
    """Those tools run on NumPy 1, which cannot read the way in which NumPy 2 pickles arrays."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented


def write(clips: ClipArrays) -> bytes:
    annotations = []
    for n, joints in enumerate(convert(clips.keypoints, clips.skeleton, COCO17)):
        joints = joints[None, : clips.length[n]]  # (people, frames, joints, 3)
        # Some imported sets do not say how large the picture was.
        right, bottom = np.ceil(joints[..., :2].max((0, 1, 2))).clip(1)
        shape = (int(clips.height[n] or bottom), int(clips.width[n] or right))
        annotations.append(
            {
                "frame_dir": clips.sample_id[n],
                "label": int(clips.label_id[n]),
                "img_shape": shape,
                "original_shape": shape,
                "total_frames": int(clips.length[n]),
                "keypoint": joints[..., :2],
                "keypoint_score": joints[..., 2],
            }
        )
    split = {
        name: clips.sample_id[clips.split == name].tolist() for name in ("train", "val", "test")
    }
    _AnyNumpy(buffer := io.BytesIO(), protocol=4).dump({"split": split, "annotations": annotations})
    return buffer.getvalue()
