"""MPOSE2021's arrays: `EXTRACTOR/SPLIT/{X,y}_{train,test}.npy`, and their ids in `SPLIT.txt`."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harbatch.errors import UsageError
from harbatch.formats.clips import ClipArrays
from harbatch.skeleton import BODY25, COCO17, convert
from harbatch.storage import archives, files, sheets

FRAMES = 30
LAYOUTS = {"openpose": BODY25, "posenet": COCO17, "movenet": COCO17}
CLASSES = [
    *("standing", "check-watch", "cross-arms", "scratch-head", "sit-down", "get-up", "turn"),
    *("walk", "wave1", "box", "kick", "point", "pick-up", "bend", "hands-clap", "wave2", "jog"),
    *("jump", "pjump", "run"),
]
CLASS_FILE = "labels.txt"  # ours, so that an export keeps its class names
ARRAYS = ("X_test.npy", "y_test.npy", "X_train.npy", "y_train.npy")
_PARTS = ("test", "train")
_ID = re.compile(r"(?P<video>(?P<subject>[^_]+_[^_]+)_.*?)(?:-(?P<first>\d{1,9})-\d+)?")


@dataclass(frozen=True)
class Imported:
    clips: ClipArrays  # with keypoints in the type that they were stored in
    layout: str


def read(uri: str, split: int, classes: list[str] | None, fps: float) -> Imported:
    """From a split's folder, or from split number `split` of an extractor's folder or archive."""
    is_split = files.stat(files.join(uri, ARRAYS[0])) is not None

    def wanted(name: str) -> bool:
        folder = files.parent(name)
        return name.endswith((".npy", ".txt")) and (
            folder == uri if is_split else files.name_of(folder) == str(split)
        )

    found = dict(archives.members(uri, wanted))
    folders = sorted({files.parent(name) for name in found})
    if len(folders) != 1:
        raise UsageError(
            f"{uri} holds {len(folders)} folders of split {split}; expected one "
            "extractor's zip file, "
            f"or a folder such as openpose/1 with {', '.join(ARRAYS)} and 1.txt."
        )
    folder, content = folders[0], {files.name_of(name): data for name, data in found.items()}
    listing = next((name for name in content if re.fullmatch(r"\d+\.txt", name)), f"{split}.txt")
    if missing := [name for name in (*ARRAYS, listing) if name not in content]:
        raise UsageError(f"{folder} lacks {', '.join(missing)}.")
    x_test, y_test, x_train, y_train = (_array(files.join(folder, n), content[n]) for n in ARRAYS)
    ids, parts = _listing(files.join(folder, listing), content[listing])
    for part, x, y in zip(_PARTS, (x_test, x_train), (y_test, y_train), strict=True):
        count = int((parts == part).sum())
        if (
            x.shape not in [(count, FRAMES, joints, 3) for joints in (17, 25)]
            or y.shape != (count,)
            or x.shape[1:] != x_test.shape[1:]
        ):
            raise UsageError(
                f"In {folder}, X_{part} is {x.shape} and y_{part} is {y.shape}. {listing} "
                f"lists {count} "
                f"clips, so expected ({count}, 30, 17 or 25, 3) and ({count},)."
            )
    rows = np.argsort(np.argsort(parts != "test", kind="stable"))  # into the listing's order
    keypoints, labels = np.concatenate([x_test, x_train])[rows], np.r_[y_test, y_train][rows]
    if classes is None:
        classes = (
            class_names(files.join(folder, CLASS_FILE), content[CLASS_FILE])
            if CLASS_FILE in content
            else CLASSES
        )
    if wrong := set(labels.tolist()) - set(range(len(classes))):
        raise UsageError(
            f"{folder} has the label {min(wrong)}, but there are {len(classes)} class names. "
            "Give --classes a file with one name on each line, in the labels' order."
        )
    layout = (
        "openpose"
        if keypoints.shape[2] == 25
        else "movenet"
        if "movenet" in folder.lower()
        else "posenet"
    )
    return Imported(
        _clips(ids, parts, keypoints, labels.astype(np.int32), classes, layout, fps), layout
    )


def class_names(uri: str, data: bytes) -> list[str]:
    names = [name for line in sheets.decode(uri, data).splitlines() if (name := line.strip())]
    if names and names[0].lower() in ("class", "classes", "label", "labels", "class_name", "name"):
        del names[0]  # a header, which would shift every name by one
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{uri} has the class {twice[0]!r} twice; expected each name once.")
    return names


def _array(uri: str, data: bytes) -> np.ndarray:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
        if np.isfinite(array).all():
            return array
    except (ValueError, EOFError, TypeError, MemoryError) as error:
        raise UsageError(f"{uri} is not an array of numbers: {error}") from None
    raise UsageError(f"{uri} holds NaN or infinity; expected 0 for an absent joint.")


def _listing(uri: str, data: bytes) -> tuple[list[str], np.ndarray]:
    parts: dict[str, str] = {}
    for number, line in enumerate(sheets.decode(uri, data).splitlines(), 1):
        if line.strip():
            found = re.fullmatch(r"(.*?\S)[\s,;]+(test|train)", line.strip(), re.IGNORECASE)
            if not found or found[1] in parts:
                raise UsageError(
                    f"{uri}, line {number}, is {line[:200]!r}; expected a new id, a tab, "
                    "and test or train."
                )
            parts[found[1]] = found[2].lower()
    if not parts:
        raise UsageError(f"{uri} lists no clips.")
    return list(parts), np.array(list(parts.values()), object)


def _clips(
    ids: list[str],
    parts: np.ndarray,
    keypoints: np.ndarray,
    labels: np.ndarray,
    classes: list[str],
    layout: str,
    fps: float,
) -> ClipArrays:
    fields = [
        found.groupdict() if (found := _ID.fullmatch(name)) else {"video": name} for name in ids
    ]
    first = np.array([int(field.get("first") or 0) for field in fields])
    length = FRAMES - np.argmax(keypoints[:, ::-1].any((2, 3)), axis=1)
    unknown = np.zeros(len(ids), np.int32)
    return ClipArrays(
        LAYOUTS[layout],
        classes,
        keypoints,
        length,
        labels,
        label=np.array(classes, object)[labels],
        split=parts,
        sample_id=np.array(ids, object),
        subject=np.array([field.get("subject") for field in fields], object),
        video_id=np.array([field["video"] for field in fields], object),
        track_id=unknown,
        start_s=first / fps,
        end_s=(first + length) / fps,
        width=unknown,
        height=unknown,
    )


def write(clips: ClipArrays, layout: str, keep_ids: bool) -> Iterator[tuple[str, bytes]]:
    """The files of one split. Validation clips go among the training ones."""
    keypoints = convert(clips.keypoints, clips.skeleton, LAYOUTS[layout])
    ids = clips.sample_id if keep_ids else _new_ids(clips)
    lines = []
    for part, rows in zip(_PARTS, (clips.split == "test", clips.split != "test"), strict=True):
        for name, array in (("X", keypoints[rows]), ("y", clips.label_id[rows].astype(np.int64))):
            np.save(buffer := io.BytesIO(), array)
            yield f"{name}_{part}.npy", buffer.getvalue()
        lines += [f"{name}\t{part}\n" for name in ids[rows]]
    yield "1.txt", "".join(lines).encode()
    yield CLASS_FILE, "".join(f"{name}\n" for name in clips.classes).encode()


def _new_ids(clips: ClipArrays) -> np.ndarray:
    """`dataset_actor_action_uid-first-last`, where a uid is one person's action in one video."""
    actors = _fields([s or v for s, v in zip(clips.subject, clips.video_id, strict=True)])
    actions = _fields(clips.label.tolist())
    uids: dict[tuple[str, int, int], int] = {}
    ids = []
    for n, key in enumerate(zip(clips.video_id, clips.track_id, clips.label_id, strict=True)):
        # Steps are in real time, which for slow motion is not the video's.
        first = round(clips.start_s[n] * clips.length[n] / (clips.end_s[n] - clips.start_s[n]))
        uid = uids.setdefault(key, len(uids))
        ids.append(f"harbatch_{actors[n]}_{actions[n]}_{uid}-{first}-{first + clips.length[n] - 1}")
    return np.array(ids, object)


def _fields(names: list[str]) -> list[str]:
    """Names without the id's separators, and still distinct."""
    spelt: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = re.sub(r"[\W_]+", "-", name)
        spelt[name] = plain if plain == name else f"{plain}.{len(spelt)}"
    return [spelt[name] for name in names]
