"""Progress as a bar on a terminal, and as an occasional log line anywhere else."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LOG_INTERVAL_S = 30.0
log = logging.getLogger("harbatch")


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yields a function to call with the share that is done and a few words on it."""
    console = Console(stderr=True)
    columns = (title, BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
    started = logged = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as shown:
        task = shown.add_task("starting", total=1)

        def update(share: float, words: str) -> None:
            nonlocal logged
            now = time.monotonic()
            if 0 < share < 1:
                words += f", {clock((now - started) * (1 - share) / share)} left"
            shown.update(task, completed=share, description=words)
            if shown.disable and now - logged > LOG_INTERVAL_S:
                logged = now
                log.info("%s %.0f%%: %s", title, 100 * min(share, 1), words)

        yield update
