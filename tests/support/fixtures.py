import os
import uuid

import boto3
import hypothesis
import pytest

import harbatch
from harbatch import UsageError, downloads
from harbatch.demo.footage import LAB, PARK
from harbatch.pose import loading
from harbatch.pose.packs import PACKS
from tests.support import media, s3
from tests.support.outputs import ACTIONS, extraction, person

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pack():
    """The default pack, or where that cannot be had, the one that package mirrors carry."""
    try:
        PACKS["rtm-s"].fetch()
    except UsageError:
        PACKS["blaze"].fetch()
        return PACKS["blaze"]
    return PACKS["rtm-s"]


@pytest.fixture(scope="session")
def rtm(pack):
    if pack.name != "rtm-s":
        pytest.skip("needs the rtm-s weights")
    return pack


@pytest.fixture(scope="session")
def models(rtm):
    return loading.load(rtm, "cpu", exact=True, detect_size_px=256, threads=2)


@pytest.fixture(scope="session")
def quick(pack):
    """Settings for a real extraction that takes little time."""
    return {"models": pack.name, "detect_size": 192 if pack.name == "rtm-s" else 320, "workers": 0}


@pytest.fixture(scope="session")
def walk():
    """Two seconds of one person walking, as 512x256 pictures at 30 a second."""
    frames = media.read(downloads.fetch(PARK)[0])[110:170]
    return [frame.rgb((200, 470, 1250, 994), (512, 256)) for frame in frames]


@pytest.fixture(scope="session")
def lab():
    """Two people, one of whom balances, at 60 frames a second."""
    return [f.rgb(f.bounds, (216, 384)) for f in media.read(downloads.fetch(LAB[2])[0])]


@pytest.fixture
def archive(tmp_path, walk):
    """Four short, different videos."""
    for n in range(4):
        media.write(tmp_path / f"archive/{n}.mp4", walk[8 * n : 8 * n + 4 + n])
    return tmp_path / "archive"


@pytest.fixture(scope="session")
def s3_port(request, tmp_path_factory):
    with s3.server(request.config.getoption("--s3-server"), tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def proxy(s3_port, monkeypatch):
    with s3.Proxy(s3_port) as running:
        for name, value in s3.environment(running.server_port).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        yield running


@pytest.fixture
def bucket(proxy):
    return boto3.Session().resource("s3").create_bucket(Bucket=uuid.uuid4().hex)


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Keypoints of stick figures, their dataset, and a model that has learnt them."""
    folder = tmp_path_factory.mktemp("pipeline")
    for action in ACTIONS:  # a shard each
        people = {
            f"/{action}/p{n}.mp4": [person(action, seed=n, height=150 + 20 * n)] for n in range(5)
        }
        extraction(folder / "keypoints", people)
    harbatch.build(
        folder / "keypoints", "folders", folder / "dataset", subject_pattern=r"p\d+(?=\.)"
    )
    harbatch.train(folder / "dataset", folder / "model", epochs=80)
    return folder
