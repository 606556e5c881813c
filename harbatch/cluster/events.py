"""What stages and pools say to each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harbatch.downloads import Download

# A worker turns a task into a stream of events. Each event also shows that it has not hung.
Worker = Callable[[Any], Iterator[Any]]
MakeWorker = Callable[[str, int], Worker]  # from a device ("cpu" or "cuda") and a thread count
NextTask = Callable[[], Any | None]  # None: nothing for now, though an event may bring more


@dataclass(frozen=True)
class Lost:
    """The last event of a task whose worker crashed, hung or raised."""

    reason: str
    is_blameless: bool = False  # its whole node went, as spot nodes do


@dataclass(frozen=True)
class Needs:
    """What a stage's workers use. Places are resolved paths or s3:// addresses."""

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    weights: Sequence[Download] = ()


def describe(error: BaseException) -> str:
    """As `cause: detail`, so that failures can be grouped by cause."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror[0].lower()}{error.strerror[1:]}" + (
            f": {error.filename}" if error.filename else ""
        )
    if type(error).__module__.startswith("harbatch"):
        return str(error)
    return f"{type(error).__name__} in the worker: {error}"
