"""From a job file to each stage's checked settings."""

import difflib
import os
from typing import Any

import yaml

from harbatch import settings
from harbatch.errors import UsageError
from harbatch.pose.packs import NAMES
from harbatch.stages.build.annotations import FOLDERS
from harbatch.storage import files, sheets
from harbatch.storage.folder import Folder

STAGES: dict[str, type[settings.Settings]] = {
    "extract": settings.ExtractSettings,
    "build": settings.BuildSettings,
    "train": settings.TrainSettings,
    "label": settings.LabelSettings,
}
# Settings that, unless they are given, are an earlier stage's output.
READS = {
    "build": {"keypoints": "extract"},
    "train": {"datasets": "build"},
    "label": {"sources": "extract", "model": "train"},
}
PATHS = ("sources", "keypoints", "labels", "datasets", "model", "from_")


def load(uri: str, address: str | None = None) -> dict[str, Any]:
    """Every stage's checked settings. Nothing but the job file is read."""
    uri = files.resolve(uri)
    try:
        job = yaml.safe_load(sheets.read_text(uri))
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{uri} is not YAML: {error}") from None
    keys = ["out", *STAGES]
    if not isinstance(job, dict) or not isinstance(job.get("out"), str) or len(job) < 2:
        raise UsageError(f"{uri} must have `out`, a folder, and any of {', '.join(STAGES)}.")
    for key in map(str, job.keys() - set(keys)):
        close = difflib.get_close_matches(key.lower(), keys, 1) or keys
        raise UsageError(f"{uri} has the key {key}. Did you mean {' or '.join(close)}?")
    here = files.parent(uri)
    out, stages = Folder(_from(here, job["out"])), {}
    for name in filter(job.__contains__, STAGES):
        if not isinstance(given := job[name] or {}, dict) or "out" in given:
            raise UsageError(f"In {uri}, {name} must be a mapping of its flags, without `out`.")
        values = {_field(key): value for key, value in given.items()}
        values |= {key: _from(here, values[key]) for key in PATHS if key in values}
        if isinstance(values.get("models"), str) and values["models"] not in NAMES:
            values["models"] = _from(here, values["models"])
        values |= {"address": address} if address else {}
        earlier = {key: out / stage for key, stage in READS.get(name, {}).items() if stage in job}
        try:
            stages[name] = STAGES[name].checked(**earlier | values, out=out / name)
        except UsageError as error:
            raise UsageError(f"In {uri}, under {name}: {error}") from None
    return stages


def _field(key: object) -> str:
    return "from_" if key == "from" else str(key).replace("-", "_")


def _from(folder: str, value: Any) -> Any:
    """Relative paths start at the job file. Anything that is no path is left for the settings."""
    if isinstance(value, list):
        return [_from(folder, item) for item in value]
    if not isinstance(value, str) or value in ("", FOLDERS) or "://" in value:
        return value
    value = os.path.expanduser(value)
    return value if os.path.isabs(value) else files.join(folder, value.removeprefix("./"))


def schema() -> dict[str, Any]:
    properties: dict[str, Any] = {
        "out": {"type": "string", "description": "Each stage writes to OUT/STAGE."}
    }
    for name, model in STAGES.items():
        stage = model.model_json_schema()
        stage["properties"] = {
            k.rstrip("_"): v for k, v in stage["properties"].items() if k != "out"
        }
        stage["required"] = [k for k in stage["required"] if k not in ("out", *READS.get(name, ()))]
        properties[name] = {**stage, "type": ["object", "null"]}
    return {
        "type": "object",
        "properties": properties,
        "required": ["out"],
        "additionalProperties": False,
    }
