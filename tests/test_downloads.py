import hashlib
import io
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harbatch import UsageError, downloads
from harbatch.pose.packs import PACKS
from tests.support.outputs import cli

WEIGHTS = b"weights" * 1000
FETCH = """
import dataclasses, sys
from harbatch import downloads
from harbatch.pose.packs import PACKS
print(*downloads.fetch(dataclasses.replace(PACKS["rtm-s"].files[0], sha256=sys.argv[1])))
"""


@pytest.fixture
def hub(tmp_path):
    """A stand-in for the model hub, which serves one archive laid out as the real ones are."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("20230928/yolox_onnx/yolox_tiny/end2end.onnx", WEIGHTS)
    origin = PACKS["rtm-s"].files[0].origin

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response_only(200 if self.path.endswith(origin.path) else 404)
            self.send_header("X-Repo-Commit", origin.revision)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(archive.getvalue())))
            self.end_headers()

        def do_GET(self):
            server.downloads += self.path.endswith(origin.path)
            self.do_HEAD()
            self.wfile.write(archive.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads = 0
        server.environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HARBATCH_CACHE": str(tmp_path / "cache"),
            "HARBATCH_MODELS": "",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_many_processes_download_once(hub, tmp_path):
    command = [sys.executable, "-c", FETCH, hashlib.sha256(WEIGHTS).hexdigest()]
    runs = [
        subprocess.Popen(command, env=hub.environment, stdout=subprocess.PIPE) for _ in range(4)
    ]
    paths = {run.communicate()[0].decode().strip() for run in runs}
    cached = tmp_path / "cache" / PACKS["rtm-s"].files[0].name
    assert paths == {str(cached)}
    assert cached.read_bytes() == WEIGHTS
    assert hub.downloads == 1


def test_a_pack_that_cannot_be_had_stops_the_run_with_advice(hub, tmp_path):
    (tmp_path / "v.mp4").write_bytes(b"video")
    done = cli("extract", tmp_path / "v.mp4", "--out", tmp_path / "out", env=hub.environment)
    assert done.returncode == 2
    for words in (
        "SHA-256",
        str(tmp_path / "cache"),
        PACKS["rtm-s"].files[1].name,
        "--models blaze",
    ):
        assert words in done.stderr
    assert not list(tmp_path.glob("cache/*.onnx")) + list(tmp_path.glob("out/run.json"))


def test_a_wrong_file_in_the_users_folder_is_named(tmp_path, monkeypatch):
    file = PACKS["rtm-s"].files[0]
    (tmp_path / file.name).write_bytes(b"other")
    monkeypatch.setenv("HARBATCH_MODELS", str(tmp_path))
    with pytest.raises(UsageError, match=f"expected {file.sha256}"):
        downloads.fetch(file)
