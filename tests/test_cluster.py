"""Real Ray actors, and real ways for them and their driver to die."""

import ipaddress
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import harbatch
from harbatch.cluster import session
from harbatch.stages.extract import driver, schedule
from tests.support.outputs import COMMAND, cli, rows, videos

# Runs in every Python process that the command starts: notes and blocks anything but loopback.
WATCH = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", os.uname().nodename):
        with open(os.environ["CONTACTS"], "a") as file:
            print(host, sys.argv[0], file=file)
        raise OSError("blocked")
sys.addaudithook(watch)
open(os.environ["CONTACTS"], "a").close()
"""


def start(archive, out, quick, **options):
    flags = [
        "--models",
        quick["models"],
        "--detect-size",
        str(quick["detect_size"]),
        "--videos-per-shard",
        "1",
    ]
    command = [*COMMAND, "extract", str(archive), "--out", str(out), *flags]
    return psutil.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_local_ray_is_private_and_gives_the_rows_of_one_process(archive, tmp_path, quick):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    variables = {"PYTHONPATH": str(tmp_path), "CONTACTS": str(tmp_path / "contacts")}
    run, addresses, actors = (
        start(archive, tmp_path / "ray", quick, env=os.environ | variables),
        set(),
        set(),
    )
    while run.poll() is None:
        with suppress(psutil.Error):
            for process in [run, *run.children(recursive=True)]:
                actors |= {process.pid} if "ray::Actor" in "".join(process.cmdline()) else set()
                for connection in process.net_connections():
                    addresses |= {end.ip for end in (connection.laddr, connection.raddr) if end}
        time.sleep(0.2)
    assert run.returncode == 0, run.stderr.read()
    assert (tmp_path / "contacts").read_text() == ""
    assert actors
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    harbatch.extract(archive, tmp_path / "inline", **quick)
    assert rows(tmp_path / "ray") == rows(tmp_path / "inline")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_continues(archive, tmp_path, quick, number):
    for n in range(4, 12):
        shutil.copy(archive / f"{n % 4}.mp4", archive / f"{n}.mp4")
    out = tmp_path / "out"
    run = start(archive, out, quick)
    while not list(out.glob("videos/*")):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.02)
    children = run.children(recursive=True)
    actors = [child for child in children if "ray::Actor" in "".join(child.cmdline())]
    run.send_signal(number)
    assert run.wait(60) != 0
    assert "Traceback" not in run.stderr.read()
    for _ in range(100):
        with suppress(psutil.NoSuchProcess):
            if not (actors := [a for a in actors if a.is_running() and a.status() != "zombie"]):
                break
        time.sleep(0.1)
    assert not actors
    harbatch.extract(archive, out, **quick)
    assert {name: len(found) for name, found in rows(out).items()} == {
        f"{n}.mp4": 4 + n % 4 for n in range(12)
    }


def test_one_short_video_starts_no_ray(archive, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(session, "connected", None)
    found = harbatch.extract(archive / "0.mp4", tmp_path / "out", **quick | {"workers": None})
    assert found.counts["ok"] == 1


def test_a_finished_run_and_help_load_neither_ray_nor_torch(archive, tmp_path, quick):
    harbatch.extract(archive / "0.mp4", tmp_path / "out", **quick)
    again = [
        "extract",
        archive / "0.mp4",
        "--out",
        tmp_path / "out",
        "--detect-size",
        quick["detect_size"],
    ]
    for arguments in (["--help"], [*again, "--models", quick["models"]]):
        done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "typer" in imported
        assert not imported & {"ray", "torch", "openvino"}


@pytest.fixture(scope="module")
def ray():
    with session.connected(None, 2):
        yield


def test_videos_that_take_workers_down_fail_alone(ray, archive, tmp_path, quick, monkeypatch):
    def make(*arguments, real=driver._make_worker):
        worker = real(*arguments)

        def extract(job, file, real=worker._extract):
            name = Path(job.video.uri).stem
            if name == "segfault" or (name == "once" and not (tmp_path / "died").exists()):
                (tmp_path / "died").touch(exist_ok=True) if name == "once" else None
                os.kill(os.getpid(), signal.SIGSEGV if name == "segfault" else signal.SIGKILL)
            if name == "hang":
                time.sleep(600)
            return real(job, file)

        worker._extract = extract
        return worker

    monkeypatch.setattr(driver, "_make_worker", make)
    monkeypatch.setattr(schedule, "ATTEMPTS", 2)
    for name in ("segfault", "hang", "once"):
        shutil.copy(archive / "3.mp4", archive / f"{name}.mp4")
    harbatch.extract(archive, tmp_path / "out", **quick | {"workers": 2}, stall_timeout=6)
    errors = {name: row["error"] for name, row in videos(tmp_path / "out").items() if row["error"]}
    assert errors.keys() == {"segfault.mp4", "hang.mp4"}
    assert "crashed" in errors["segfault.mp4"]
    assert "hung" in errors["hang.mp4"]
    assert len(rows(tmp_path / "out")["once.mp4"]) == 7


def test_workers_that_cannot_start_blame_no_video(ray, archive, tmp_path, quick, monkeypatch):
    def make(*_):
        raise RuntimeError("the GPU is lost")

    monkeypatch.setattr(driver, "_make_worker", make)
    with pytest.raises(harbatch.HarbatchError, match=r"cannot start.*the GPU is lost"):
        harbatch.extract(archive, tmp_path / "out", **quick | {"workers": 2})
    assert not list(tmp_path.glob("out/videos/*"))
