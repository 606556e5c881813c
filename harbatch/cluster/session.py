"""Starts a private local Ray that talks to nobody, or joins a cluster."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants

from harbatch.errors import UsageError

_HOME = ("HOME", "USERPROFILE")
_PRIVATE = "HARBATCH_PRIVATE_RAY"
_REAL_HOME = "HARBATCH_REAL_HOME"
_TOKEN = secrets.token_hex(32)  # Ray reads its token once in a process's life


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[None]:
    """A Ray that the calling program has already started is used, and left running."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if address:
            stack.callback(ray.shutdown)
            _join(address)
        else:
            _start_private(stack, cpus)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray installs its own
        yield


def _join(address: str) -> None:
    if address.startswith(("http://", "https://")):
        raise UsageError(
            "--address is a dashboard's, which only `harbatch submit` takes. On a node of the "
            "cluster, give `auto` or HOST:6379."
        )
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise UsageError(f"Could not join the Ray cluster at --address: {error}") from None


def _start_private(stack: ExitStack, cpus: int) -> None:
    # Even with usage statistics off, Ray asks three cloud metadata addresses who hosts it, unless
    # it finds this file in its home folder.
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="harbatch-ray-"))
    Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN)}
    stack.enter_context(patch.dict(os.environ, {**token, _PRIVATE: "1"}))
    for_its_processes = {
        **dict.fromkeys(_HOME, home),
        _REAL_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which means: listen on loopback only
    }
    # This process read that variable when it imported Ray.
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    stack.callback(ray.shutdown)
    with patch.dict(os.environ, for_its_processes):
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=256 * 2**20,  # only small messages pass through it
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def token() -> str | None:
    """The user's token for a cluster, from the places where Ray looks."""
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token")
    return os.environ.get("RAY_AUTH_TOKEN") or (
        path.read_text().strip() if path.is_file() else None
    )


def is_private() -> bool:
    return os.environ.get(_PRIVATE) == "1"


def restore_home() -> None:
    """In a worker of the private Ray, which needs the user's cache and AWS profile."""
    if home := os.environ.get(_REAL_HOME):
        os.environ.update(dict.fromkeys(_HOME, home))
