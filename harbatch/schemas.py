"""Writes `schemas/` from the code: `python -m harbatch.schemas FOLDER`."""

import json
import sys
from pathlib import Path

import pyarrow as pa

from harbatch import tables
from harbatch.job import loading
from harbatch.skeleton import BODY25, SKELETONS

_TABLES = {
    "`KEYPOINTS/keypoints`: one person in one frame": tables.keypoints(BODY25),
    "`KEYPOINTS/videos` and `LABELS/videos`: one video": tables.VIDEOS,
    "`DATASET/clips`: one training clip": tables.clips(BODY25, 30),
    "`MODEL/predictions.parquet`: one test clip": tables.PREDICTIONS,
    "`LABELS/segments`: one action of one person": tables.SEGMENTS,
    "`LABELS/windows`: one call of the model": tables.windows(["a", "b"]),
}


def _type(kind: pa.DataType) -> str:
    sizes = ""
    while pa.types.is_fixed_size_list(kind):
        sizes, kind = f"{sizes}[{kind.list_size}]", kind.value_type
    return {"float": "float32", "double": "float64"}.get(str(kind), str(kind)) + sizes


def _tables_page() -> str:
    lines = [
        "# Tables",
        "",
        f"Format {tables.FORMAT}, which each file states in its `harbatch.format` "
        "metadata. Sizes are "
        "shown for `body25`,",
        "30 frames and two classes. `make schemas` writes this page from `harbatch/tables.py`.",
    ]
    for title, schema in _TABLES.items():
        lines += ["", f"## {title}", "", "| Column | Type | Meaning |", "|---|---|---|"]
        for field in schema:
            kind = _type(field.type) + " or null" * field.nullable
            lines.append(f"| `{field.name}` | {kind} | {field.metadata[b'description'].decode()} |")
    lines += [
        "",
        "## Skeletons",
        "",
        "Files state theirs in `harbatch.skeleton` and `harbatch.joints`.",
    ]
    for name, skeleton in SKELETONS.items():
        lines += ["", f"`{name}`: " + ", ".join(f"{n} {j}" for n, j in enumerate(skeleton.joints))]
    return "\n".join(lines) + "\n"


def generated() -> dict[str, str]:
    """Each file's text, by name."""
    return {"tables.md": _tables_page(), "job.json": json.dumps(loading.schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for name, text in generated().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
