"""The Arrow schema of every table. Column descriptions here are what `schemas/` documents."""

import json
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harbatch.errors import UsageError
from harbatch.skeleton import SKELETONS, Skeleton

FORMAT = 1
ROW_GROUP_ROWS = 65_536
ROW_GROUP_BYTES = 32 * 2**20
_TEXT, _INT, _FLOAT, _SECONDS = pa.string(), pa.int32(), pa.float32(), pa.float64()


def _floats(*shape: int) -> pa.DataType:
    if not shape:
        return _FLOAT
    return pa.list_(pa.field("element", _floats(*shape[1:]), nullable=False), shape[0])


def _column(name: str, kind: pa.DataType, description: str, nullable: bool = False) -> pa.Field:
    return pa.field(name, kind, nullable, {"description": description})


def _schema(*columns: pa.Field, **metadata: str) -> pa.Schema:
    stamped = {"format": str(FORMAT), **metadata}
    return pa.schema(columns, {f"harbatch.{key}": value for key, value in stamped.items()})


def _layout(skeleton: Skeleton) -> dict[str, str]:
    return {"skeleton": skeleton.name, "joints": json.dumps(skeleton.joints)}


_VIDEO_ID = _column("video_id", _TEXT, "A hash of the video's `uri`.")
_URI = _column("uri", _TEXT, "The video's absolute path or s3:// address.")
_TRACK_ID = _column("track_id", _INT, "The person, numbered from 0 in each video.")
_SAMPLE_ID = _column("sample_id", _TEXT, "The clip's name, unique in its dataset.")
_LABEL = _column("label", _TEXT, "The class name.")
_SPAN = (
    _column("start_s", _SECONDS, "When it starts, in the video's time."),
    _column("end_s", _SECONDS, "When it ends, which is the end of its last frame."),
)

VIDEOS = _schema(
    _VIDEO_ID,
    _URI,
    _column("status", _TEXT, "`ok`, `partial` (the file is damaged) or `failed`."),
    _column("error", _TEXT, "What went wrong, as `cause: detail`.", nullable=True),
    _column("frames", pa.int64(), "How many frames were really decoded."),
    _column("duration_s", _SECONDS, "From the first frame to the end of the last."),
    _column("fps", _SECONDS, "`frames` over `duration_s`."),
    _column("width", _INT, "In pixels, as a player shows it."),
    _column("height", _INT, "In pixels, as a player shows it."),
    _column("speed", _SECONDS, "Real seconds for each second of video: 0.25 is 4x slow motion."),
    _column("tracks", _INT, "How many different `track_id` it has."),
    _column("poses", pa.int64(), "How many keypoint rows it has."),
    _column("bytes", pa.int64(), "The file's size."),
    _column("stamp", _TEXT, "Its size and modification time, or its ETag, when it was read."),
    _column("fingerprint", _TEXT, "A hash of its first bytes, to recognise it after a move."),
)


def keypoints(skeleton: Skeleton) -> pa.Schema:
    return _schema(
        _VIDEO_ID,
        _column("frame", _INT, "Counts decoded frames from 0, in display order."),
        _column("time_s", _SECONDS, "Counts from the first frame."),
        _TRACK_ID,
        _column("box", _floats(4), "x1, y1, x2, y2 in pixels."),
        _column("score", _FLOAT, "The mean confidence of the 17 body joints, from 0 to 1."),
        _column(
            "keypoints",
            _floats(len(skeleton.joints), 3),
            "x, y and confidence for each joint; (0, 0, 0) where it is absent.",
        ),
        _column("interpolated", pa.bool_(), "Filled in between two estimated poses."),
        **_layout(skeleton),
    )


def clips(skeleton: Skeleton, length: int) -> pa.Schema:
    return _schema(
        _SAMPLE_ID,
        _VIDEO_ID,
        _TRACK_ID,
        _column("subject", _TEXT, "Who is shown, where that is known.", nullable=True),
        *_SPAN,
        _LABEL,
        _column("label_id", _INT, "The class's position in the dataset's list of classes."),
        _column("split", _TEXT, "`train`, `val` or `test`."),
        _column("width", _INT, "The video's, in pixels; 0 where an import does not say."),
        _column("height", _INT, "The video's, in pixels; 0 where an import does not say."),
        _column("length", _INT, "How many frames are real; the rest are zeros."),
        _column(
            "keypoints",
            _floats(length, len(skeleton.joints), 3),
            "Frames by joints by (x, y, confidence), at the dataset's frame rate.",
        ),
        **_layout(skeleton),
    )


PREDICTIONS = _schema(
    _SAMPLE_ID,
    _LABEL,
    _column("predicted", _TEXT, "The model's class."),
    _column("confidence", _FLOAT, "The probability of `predicted`."),
)

SEGMENTS = _schema(
    _VIDEO_ID,
    _URI,
    _TRACK_ID,
    _column("label", _TEXT, "The class name, or `unknown`."),
    _column("confidence", _FLOAT, "The mean probability of `label`, or of the likeliest class."),
    *_SPAN,
    _column("start_frame", _INT, "Its first frame."),
    _column("end_frame", _INT, "Its last frame, which is included."),
)


def windows(classes: list[str]) -> pa.Schema:
    return _schema(
        _VIDEO_ID,
        _TRACK_ID,
        *_SPAN,
        _column(
            "probabilities", _floats(len(classes)), "In the order of the file's `harbatch.classes`."
        ),
        _column("start_frame", _INT, "Its first frame."),
        _column("end_frame", _INT, "Its last frame, which is included."),
        _column("novelty", _FLOAT, "How unlike its likeliest class it is; above 1 is unfamiliar."),
        _column("visible", _FLOAT, "The share of the 17 body joints that are present."),
        classes=json.dumps(classes),
    )


def skeleton_of(schema: pa.Schema) -> Skeleton:
    return SKELETONS[schema.metadata[b"harbatch.skeleton"].decode()]


def check_format(found: object, uri: str) -> None:
    if str(found) != str(FORMAT):
        raise UsageError(
            f"{uri} has format {found}, and this version of harbatch reads {FORMAT}. Upgrade it."
        )


def from_columns(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """Each value is an array with a row for each row, or one value that all rows share."""
    count = next(len(v) for v in columns.values() if isinstance(v, np.ndarray | list))
    return pa.table([_array(columns[f.name], f.type, count) for f in schema], schema=schema)


def _array(values: Any, kind: pa.DataType, count: int) -> pa.Array:
    if not isinstance(values, np.ndarray | list):
        return pa.repeat(pa.scalar(values, kind), count)
    if pa.types.is_fixed_size_list(kind):
        inner = np.reshape(values, (count * kind.list_size, *np.shape(values)[2:]))
        items = _array(inner, kind.value_type, len(inner))
        return pa.FixedSizeListArray.from_arrays(items, type=kind)
    return pa.array(values, kind)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Fixed-size lists become further axes."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    shape = [len(values)]
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    # Dictionaries and statistics only slow down columns of coordinates.
    plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
    text = [field.name for field in schema if field.type == _TEXT]
    return pq.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=text, write_statistics=plain
    )
