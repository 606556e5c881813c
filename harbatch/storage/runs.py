"""`run.json`: which stage owns an output, with which settings, and how its latest run went."""

import hashlib
import importlib.metadata
import platform
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from harbatch import tables
from harbatch.errors import HarbatchError, UsageError
from harbatch.settings import Settings, flag
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.version import VERSION

RUN = "run.json"
_LIBRARIES = ("av", "numpy", "openvino", "pyarrow", "ray", "torch")


def read_run(folder: Folder, *stages: str) -> dict[str, Any]:
    """The record of an output that one of `stages` must have written."""
    run = find_run(folder)
    if run is None or (stages and run["stage"] not in stages):
        found = f"the output of `{run['stage']}`" if run else f"no {RUN} of harbatch's"
        expected = " or ".join(f"`harbatch {stage}`" for stage in stages) or "a stage"
        raise UsageError(f"{folder.uri} holds {found}; expected an output folder of {expected}.")
    return run


def find_run(folder: Folder) -> dict[str, Any] | None:
    run = folder.read_json(RUN)
    if not isinstance(run, dict) or not {"harbatch", "stage", "format"} <= run.keys():
        return None
    tables.check_format(run["format"], folder / RUN)
    return run


def digest(inputs: Iterable[object]) -> str:
    """Stands for what a stage read, so that a rerun can tell whether any of it changed."""
    summed = hashlib.blake2b(digest_size=16)
    for item in inputs:
        summed.update(ascii(item).encode())
    return summed.hexdigest()


class Run:
    """A stage's hold on its output. Nothing is recorded until there is work to `begin`."""

    def __init__(
        self, folder: Folder, earlier: dict[str, Any] | None, fresh: dict[str, Any]
    ) -> None:
        self.folder, self.earlier, self._fresh = folder, earlier or {}, fresh
        self.record: dict[str, Any] = {}
        self._started = time.monotonic()

    def is_up_to_date(self, inputs: object) -> bool:
        return self.earlier.get("state") == "finished" and self.earlier.get("inputs") == inputs

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def begin(self, **facts: Any) -> None:
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            with suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        self.record = {**self._fresh, "versions": versions, "state": "running", "started": _now()}
        self.save(**facts)

    def save(self, **facts: Any) -> None:
        self.record |= {**facts, "updated": _now(), "seconds": round(self.seconds, 2)}
        self.folder.write_json(RUN, self.record)


@contextmanager
def running(
    out: str, stage: str, settings: Settings, fixed: Mapping[str, Any], writes: Sequence[str]
) -> Iterator[Run]:
    """Claim `out`. `fixed` are the settings that decide its rows, and `writes` its files' names."""
    folder = Folder(out)
    try:
        check_owner(folder, stage, fixed, writes)  # before the claim, which leaves a file
    except OSError as error:
        raise UsageError(f"--out cannot be used: {error}") from None
    with folder.claimed():
        fresh = {"harbatch": VERSION, "format": tables.FORMAT, "stage": stage}
        fresh |= {"settings": settings.model_dump(exclude={"address"}), "fixed": dict(fixed)}
        run = Run(folder, check_owner(folder, stage, fixed, ()), fresh)
        try:
            yield run
        except BaseException as error:
            if run.record:
                with suppress(HarbatchError, OSError):  # the first error is the one to show
                    folder.check_claim()
                    run.save(state="stopped", reason=str(error) or "interrupted")
            raise
        if run.record:
            run.save(state="finished")


def check_owner(
    folder: Folder, stage: str, fixed: Mapping[str, Any], writes: Sequence[str]
) -> dict[str, Any] | None:
    if (earlier := find_run(folder)) is None:
        if not files.is_s3(folder.uri) and files.stat(folder.uri):
            raise UsageError(f"--out is the file {folder.uri}; expected a folder.")
        for name in (RUN, *writes):
            if files.stat(folder / name) or next(files.walk(folder / name), None):
                raise UsageError(
                    f"{folder / name} exists, and harbatch did not write it. Choose another --out."
                )
        return None
    if earlier["stage"] != stage:
        raise UsageError(
            f"{folder.uri} holds the output of `{earlier['stage']}`. Choose another --out."
        )
    for name, value in fixed.items():
        if (before := earlier["fixed"].get(name)) != value:
            raise UsageError(
                f"{flag(name)} is {_shown(value)}, but {folder.uri} was made with "
                f"{_shown(before)}. "
                "Use the same setting, or another --out."
            )
    return earlier


def _shown(value: object) -> str:
    return (
        {None: "the default", True: "on", False: "off"}[value]
        if value is None or isinstance(value, bool)
        else str(value)
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
