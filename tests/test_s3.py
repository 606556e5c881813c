import itertools
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import harbatch
from harbatch import HarbatchError, UsageError
from harbatch.storage import files, s3_lease, s3_reading
from harbatch.storage.folder import Folder
from harbatch.storage.sources import find_videos
from tests.support import outputs, s3


def upload(bucket, folder, prefix):
    for path in folder.iterdir():
        bucket.upload_file(str(path), f"{prefix}/{path.name}")
    return f"s3://{bucket.name}/{prefix}"


def download(bucket, prefix, folder):
    for item in bucket.objects.filter(Prefix=f"{prefix}/"):
        (folder / item.key).parent.mkdir(parents=True, exist_ok=True)
        bucket.download_file(item.key, str(folder / item.key))
    return folder / prefix


def test_extraction_through_faults_gives_the_local_rows(
    bucket, proxy, archive, tmp_path, quick, monkeypatch
):
    monkeypatch.setattr(s3_reading, "BLOCK_BYTES", 16_000)
    source, faults = (
        upload(bucket, archive, "raw video+é"),
        itertools.cycle([503, "cut", "drop", 500]),
    )
    turns = itertools.count()
    proxy.fault = lambda method, path: next(faults) if next(turns) % 5 == 4 else None
    harbatch.extract(source, f"s3://{bucket.name}/out", **quick)
    proxy.fault = lambda method, path: None
    harbatch.extract(archive, tmp_path / "local", **quick)
    assert outputs.rows(download(bucket, "out", tmp_path)) == outputs.rows(tmp_path / "local")
    assert not list(bucket.objects.filter(Prefix="out/_work"))

    harbatch.forget(f"s3://{bucket.name}/out", "1.mp4")
    proxy.requests.clear()
    assert harbatch.extract(source, f"s3://{bucket.name}/out", **quick).counts["videos"] == 3
    assert not [path for _, path, _ in proxy.requests if path.endswith("2.mp4")]
    assert harbatch.status(f"s3://{bucket.name}/out").tables.counts["videos"] == 3


def test_build_train_and_label_on_s3(bucket):
    root = f"s3://{bucket.name}"
    people = {
        f"/{a}/{n}.mp4": [outputs.person(a, seed=n)] for a in ("wave", "walk") for n in range(3)
    }
    outputs.extraction(f"{root}/keypoints", people)
    text = "video,label\n" + "\n".join(f"{uri},{uri.split('/')[1]}" for uri in people)
    bucket.put_object(Key="labels.csv", Body=text)
    harbatch.build(f"{root}/keypoints", f"{root}/labels.csv", f"{root}/set")
    harbatch.train(f"{root}/set", f"{root}/model", epochs=2)
    assert (
        harbatch.label(f"{root}/keypoints", f"{root}/model", f"{root}/labels").counts["segments"]
        >= 6
    )


def test_listings_globs_and_lists_past_one_page(bucket):
    keys = [f"v/{n % 2}/{n}.mp4" for n in range(1010)] + ["v/.hidden/a.mp4", "v/a.txt", "video.mp4"]
    with ThreadPoolExecutor(4) as threads:
        list(
            threads.map(
                lambda key: bucket.meta.client.put_object(Bucket=bucket.name, Key=key, Body=b"x"),
                keys,
            )
        )
    bucket.put_object(Key="list.txt", Body="\n".join([*keys[:300], "video.mp4"]))
    counts = {
        "v": 1010,
        "v/": 1010,
        "v/1/10?.mp4": 5,
        "**/10.mp4": 1,
        "v/[0]": 505,
        "list.txt": 301,
    }
    assert {name: len(find_videos([f"s3://{bucket.name}/{name}"])) for name in counts} == counts


def test_large_files_go_up_in_parts_and_come_down_in_ranges(bucket, proxy):
    folder, data = Folder(f"s3://{bucket.name}/out"), np.random.default_rng(0).bytes(20 * 2**20)
    folder.write_bytes("large", data)
    assert sum("partNumber" in path for _, path, _ in proxy.requests) == 3
    with files.open_file(folder / "large") as file:
        file.seek(2**21 - 5)
        assert file.read(10) == data[2**21 - 5 : 2**21 + 5]
        folder.write_bytes("large", data[::-1])
        file.seek(14 * 2**20)
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read(1)
    assert all(span for method, _, span in proxy.requests if method == "GET")


def test_lost_credentials_stop_the_run_and_leak_nothing(bucket, proxy, tmp_path, quick):
    for n in range(30):
        bucket.put_object(Key=f"v/{n}.mp4", Body=b"video")
    proxy.fault = lambda method, path: 403 if path.endswith(".mp4") else None
    with pytest.raises(HarbatchError, match=r"in a row .* denied access") as caught:
        harbatch.extract(f"s3://{bucket.name}/v", tmp_path, **quick)
    assert len(outputs.videos(tmp_path)) < 30
    written = str([caught.value, outputs.videos(tmp_path), (tmp_path / "run.json").read_text()])
    assert s3.KEY not in written
    assert s3.SECRET not in written


def test_a_second_run_is_refused(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "RENEW_S", 0.2)
    uri = f"s3://{bucket.name}/out"
    with (
        Folder(uri).claimed(),
        pytest.raises(UsageError, match="Another run"),
        Folder(uri).claimed(),
    ):
        pass


def test_a_killed_runs_lease_does_not_block_its_restart(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "EXPIRY_S", 10**6)
    uri = f"s3://{bucket.name}/out"
    code = f"""import os; from harbatch.storage.folder import Folder
with Folder({uri!r}).claimed(): os.kill(os.getpid(), 9)"""
    assert (
        subprocess.run([sys.executable, "-c", code], env=os.environ).returncode == -signal.SIGKILL
    )
    assert list(bucket.objects.all())
    with Folder(uri).claimed():
        pass
    assert not list(bucket.objects.all())


def test_an_expired_lease_passes_on_and_its_old_holder_can_remove_nothing(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "EXPIRY_S", -5)
    old, new = Folder(f"s3://{bucket.name}/out"), Folder(f"s3://{bucket.name}/out")
    with old.claimed(), new.claimed():
        new.write_bytes("shard", b"rows")
        with pytest.raises(HarbatchError, match="taken over"):
            old.delete("shard")
    assert files.read_bytes(new / "shard") == b"rows"


def test_a_server_that_ignores_conditions_is_refused(bucket, proxy, request):
    if request.config.getoption("--s3-server") == "minio":
        pytest.skip("MinIO rejects a request whose signed headers are removed")
    proxy.fault = lambda method, path: "unconditional"
    with (
        pytest.raises(UsageError, match="ignores conditional writes"),
        Folder(f"s3://{bucket.name}").claimed(),
    ):
        pass


def test_a_malformed_endpoint_is_not_quoted(proxy, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "user:password@127.0.0.1")
    with pytest.raises(UsageError, match="AWS settings") as caught:
        files.stat("s3://bucket/key")
    assert "password" not in str(caught.value)
