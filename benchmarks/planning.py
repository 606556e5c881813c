"""The driver's time and memory to list, plan and hand out a large archive: planning [VIDEOS].

A loopback server makes up S3 listing pages, so boto3's own cost is included. The ledger is real,
with nine tenths of the videos done. No video is decoded.
"""

import os
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import numpy as np

import harbatch
from benchmarks.common import measured
from harbatch import tables
from harbatch.skeleton import BODY25
from harbatch.stages.extract import driver
from harbatch.stages.extract.schedule import Schedule
from harbatch.storage.folder import Folder
from harbatch.storage.ledger import Ledger
from harbatch.storage.sources import video_id
from tests.support import outputs, s3

VIDEOS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
FOLDERS, PAGE, PAGE_DELAY_S, SHARD = 20, 1000, 0.1, 10_000


def key(n: int) -> str:
    return f"archive/site-{n % FOLDERS:02}/2026/camera-{n % 97}/recording-{n:09}.mp4"


class Listing(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.send_response_only(404)
        self.end_headers()

    def do_GET(self) -> None:
        query = {name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()}
        if "delimiter" in query:
            body = "<IsTruncated>false</IsTruncated>" + "".join(
                f"<CommonPrefixes><Prefix>archive/site-{n:02}/</Prefix></CommonPrefixes>"
                for n in range(FOLDERS)
            )
        else:
            first = int(query.get("continuation-token", query["prefix"][-3:-1]))
            end = first + PAGE * FOLDERS
            body = f"<IsTruncated>{str(end < VIDEOS).lower()}</IsTruncated>"
            body += f"<NextContinuationToken>{end}</NextContinuationToken>" * (end < VIDEOS)
            body += "".join(
                f"<Contents><Key>{key(n)}</Key><LastModified>2026-01-01T00:00:00.000Z</LastModified>"
                f'<ETag>"{n:032x}"</ETag><Size>{10**6 + n}</Size>'
                "<StorageClass>STANDARD</StorageClass></Contents>"
                for n in range(first, min(end, VIDEOS), FOLDERS)
            )
        time.sleep(PAGE_DELAY_S)
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{body}</ListBucketResult>".encode())


def fill(out: str) -> None:
    outputs.extraction(out, {"/first.mp4": []})
    ledger = Ledger(Folder(out), {"keypoints": tables.keypoints(BODY25)})
    blank = {field.name: 1 for field in tables.VIDEOS} | {"status": "ok", "error": None}
    for first in range(0, VIDEOS * 9 // 10, SHARD):
        numbers = range(first, min(first + SHARD, VIDEOS * 9 // 10))
        uris = [f"s3://bucket/{key(n)}" for n in numbers]
        ids = [video_id(uri) for uri in uris]
        columns = {
            "video_id": ids,
            "uri": uris,
            "fingerprint": ids,
            "bytes": np.add(numbers, 10**6),
        }
        videos = tables.from_columns(
            tables.VIDEOS, blank | columns | {"stamp": [f"{n:032x}" for n in numbers]}
        )
        ledger.commit(ids, {"keypoints": []}, lambda videos=videos: videos)


def plan(out: str) -> int:
    handed_out = 0

    def hand_out(_settings: object, schedule: Schedule, *_: object) -> None:
        nonlocal handed_out
        while task := schedule.next_task(workers=256):
            handed_out += len(task)

    with patch.object(driver, "_work", hand_out):
        harbatch.extract("s3://bucket/archive", out)
    return handed_out


def main() -> None:
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Listing) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(s3.environment(server.server_port))
        fill(f"{folder}/resumed")
        for name in ("fresh", "resumed"):
            videos, seconds, peak_mb = measured(plan, f"{folder}/{name}")
            print(
                f"{name}: {videos:,} of {VIDEOS:,} handed out in {seconds:.0f} s, {peak_mb:.0f} MB"
            )


if __name__ == "__main__":
    main()
