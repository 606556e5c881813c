"""A Ray cluster of several nodes on loopback, started as an operator would start it."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

TOKEN = "a-token-for-tests"
ADDRESS, DASHBOARD, METRICS = "127.0.0.1:6379", "http://127.0.0.1:8265", "http://127.0.0.1:8080"
_SET_FLAGS, _UP = 0x8914, 0x41


def enter_empty_network():
    """`ray start` contacts outside addresses, so there must be none."""
    others = [name for name, stats in psutil.net_if_stats().items() if stats.isup and name != "lo"]
    assert not others, "run these with `make test-cluster`"
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=TOKEN,
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    )


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise TimeoutError(condition)


def get(url):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
    with urllib.request.urlopen(request) as reply:
        return reply.read().decode()


class Cluster:
    """Its head has no cores. No node has weights, and none sees `hidden` but the head."""

    def __init__(self, folder, *flags, **variables):
        self.folder, self.hidden, self._nodes = folder, folder / "hidden", []
        self.hidden.mkdir()
        self._variables = {
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_failure_threshold": "3",
            "RAY_metrics_report_interval_ms": "500",
            "RAY_AUTH_SKIP_METRICS": "1",
            "HARBATCH_MODELS": "",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        head = ["--head", "--num-cpus=0", "--metrics-export-port=8080", *flags]
        self._start([], head, variables)
        until(lambda: get(f"{DASHBOARD}/api/jobs/"))

    def add(self, cpus, gpus=0):
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        first = 20_000 + 500 * len(self._nodes)
        flags = [f"--address={ADDRESS}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        flags += [f"--min-worker-port={first}", f"--max-worker-port={first + 499}"]
        return self._start([*hide, self.hidden], [*flags, "--dashboard-agent-listen-port=0"], {})

    def _start(self, prefix, flags, variables):
        cache = self.folder / f"cache{len(self._nodes)}"
        log = self.folder / f"node{len(self._nodes)}.log"
        with log.open("w") as file:
            node = psutil.Popen(
                [*prefix, "ray", "start", "--block", "--object-store-memory=200000000", *flags],
                env=os.environ | self._variables | variables | {"HARBATCH_CACHE": str(cache)},
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        self._nodes.append(node)
        node.cache = cache
        until(lambda: "Ray runtime started" in log.read_text())
        return node

    @staticmethod
    def kill(node):
        with suppress(psutil.NoSuchProcess):
            for process in [node, *node.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self._nodes[::-1]:
            self.kill(node)
