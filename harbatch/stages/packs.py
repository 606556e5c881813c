"""From `--models` to a pack: a published one, or one made of the user's files."""

import os
import re
from collections.abc import Iterator

from harbatch import downloads, tables
from harbatch.errors import UsageError
from harbatch.pose.packs import BROUGHT, NAMES, PACKS, RTMPOSE_S, YOLOX_TINY, Pack, Part
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.storage.runs import find_run

DETECTOR, ESTIMATOR, SPEC = "detector.safetensors", "estimator.safetensors", "pack.json"
MAX_FILE_BYTES = 2**30
_NETWORKS = (".onnx", ".pb", ".tflite")
_OPENPOSE_SIZE_PX = 656


def open_pack(name: str) -> Pack:
    if name in PACKS:
        return PACKS[name]
    if name in BROUGHT:
        if not (found := _brought(name)):
            raise UsageError(
                f"The pack {name} needs its makers' weights: an ONNX, TFLite or .pb file whose "
                f"name starts with {name}, in {downloads.cache_folder()} or in a folder that "
                "HARBATCH_MODELS names. docs/pose.md says where they are published."
            )
        return _assembled(name, [_only(found, name)], None)
    folder = Folder(name)
    if (run := find_run(folder)) and run["stage"] == "pose train" and run["state"] != "finished":
        raise UsageError(f"The pack {folder.uri} is not finished; run its command again.")
    if not (uris := _files_in(folder.uri)):
        raise UsageError(
            f"There is no pack called {name!r}; expected {', '.join(NAMES)}, or a folder "
            "of weights."
        )
    spec = folder.read_json(SPEC) if run else None
    if spec:
        tables.check_format(spec["format"], folder / SPEC)
    return _assembled(folder.uri, uris, spec and spec["detect_size"])


def check_runs_on(pack: Pack, device: str) -> None:
    if device == "cuda" and not pack.runs_on_cuda:
        raise UsageError(f"The pack {pack.name} runs on CPUs only; use --device cpu, or rtm-s.")


def listing() -> Iterator[tuple[str, str, str]]:
    """Each named pack, its state and its summary."""
    for pack in PACKS.values():
        yield pack.name, "ready" if pack.is_at_hand() else "not fetched", pack.summary
    for name, summary in BROUGHT.items():
        yield name, "ready" if _brought(name) else "no weights", summary


def _files_in(uri: str) -> list[str]:
    if files.is_s3(uri):
        return sorted(entry.uri for entry in files.walk(uri) if files.parent(entry.uri) == uri)
    names = sorted(os.listdir(uri)) if os.path.isdir(uri) else []
    return [files.join(uri, name) for name in names if not name.startswith(".")]


def _named(uris: list[str], word: str, endings: tuple[str, ...]) -> list[str]:
    names = {uri: files.name_of(uri).lower() for uri in uris}
    return [uri for uri, name in names.items() if name.startswith(word) and name.endswith(endings)]


def _brought(name: str) -> list[str]:
    folders = [*downloads.own_folders(), downloads.cache_folder()]
    found = (_named(_files_in(str(folder)), name, _NETWORKS) for folder in folders)
    return next(filter(None, found), [])


def _only(uris: list[str], what: str) -> str:
    if len(uris) > 1:
        raise UsageError(
            f"{files.parent(uris[0])} has more than one {what}: "
            f"{', '.join(map(files.name_of, uris))}. "
            "Put the one to use in a folder of its own, and give that as --models."
        )
    return uris[0]


def _adopted(uri: str) -> downloads.Download:
    if not (entry := files.stat(uri)) or entry.size > MAX_FILE_BYTES:
        raise UsageError(f"{uri} is missing or too large; expected a file of at most 1 GB.")
    return downloads.adopt(uri, files.read_bytes(uri))


def _assembled(name: str, uris: list[str], size_px: int | None) -> Pack:
    """A part that the files lack is that of rtm-s."""
    estimators = {uri: kind for kind in BROUGHT for uri in _named(uris, kind, _NETWORKS)}
    estimators |= dict.fromkeys(_named(uris, "", (ESTIMATOR,)), "pyramid")
    detectors = _named(uris, "", (DETECTOR, ".cfg"))
    if not estimators and not detectors:
        raise UsageError(
            f"{name} has no weights of a pack. Expected an output of `harbatch pose train`, a "
            "Darknet .cfg and .weights, or a model named openpose*, posenet* or movenet*."
        )
    for uri in set(_named(uris, "", _NETWORKS)) - estimators.keys():
        raise UsageError(
            f"{uri} is a network of no known kind. Start its name with openpose, posenet or "
            "movenet, or take it out of the pack's folder."
        )
    detector, estimator = YOLOX_TINY, RTMPOSE_S
    if estimators:
        uri = _only(list(estimators), "estimator")
        estimator = Part(estimators[uri], (_adopted(uri),))
    if estimator.kind in ("openpose", "posenet"):
        return Pack(name, "", None, estimator, _OPENPOSE_SIZE_PX)
    if detectors and (uri := _only(detectors, "detector")).endswith(DETECTOR):
        detector = Part("yolov3", (_adopted(uri),))
    elif detectors:
        detector = Part("darknet", (_adopted(uri), _adopted(f"{uri[:-4]}.weights")))
        if width := re.search(rb"(?m)^\s*width\s*=\s*(\d{2,4})\b", files.read_bytes(uri)):
            size_px = size_px or int(width[1])
    return Pack(name, "", detector, estimator, size_px or PACKS["rtm-s"].detect_size_px)
