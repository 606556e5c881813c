"""Cutting a video into time ranges must not show in its rows."""

from dataclasses import replace

import numpy as np
import pytest

import harbatch
from harbatch.pose import loading
from harbatch.stages.extract import driver, ranges
from harbatch.stages.extract.worker import Extractor
from tests.support import media
from tests.support.outputs import rows, videos

FPS = 3


@pytest.fixture(scope="module")
def pictures(walk):
    """26 s: one person who is hidden across the cut at 8 s, and one who comes later."""
    figure = media.figure(walk)
    return [
        media.scene(
            *[(figure, 20 + 2 * n)] * (not 22 <= n <= 25),
            *[(figure[:, ::-1, ::-1], 560 - n)] * (44 <= n < 70),
        )
        for n in range(26 * FPS)
    ]


@pytest.fixture
def jobs(monkeypatch):
    """Notes each job, and makes ranges 8 s long."""
    noted, real = [], Extractor._extract
    monkeypatch.setattr(
        Extractor, "_extract", lambda s, job, f: noted.append(job) or real(s, job, f)
    )
    monkeypatch.setattr(ranges, "_MIN_RANGE_WARM_UPS", 2)
    monkeypatch.setattr(ranges, "_MIN_RANGE_BYTES", 1)
    monkeypatch.setattr(driver, "RANGE_FRAMES", 1)
    return noted


def extract(video, out, monkeypatch=None):
    if monkeypatch:
        monkeypatch.setattr(driver, "RANGE_FRAMES", 10**6)
    harbatch.extract(video, out, detect_size=320, workers=0)
    return videos(out)[video.name], rows(out)[video.name]


@pytest.mark.parametrize("name", ["v.mp4", "raw.h264", "joined.ts", "short.mkv"])
def test_ranges_give_the_rows_of_an_uncut_run(rtm, tmp_path, pictures, jobs, monkeypatch, name):
    video = media.write(tmp_path / name, pictures, fps=FPS, options={"g": "6"})
    if name == "joined.ts":  # the clock starts again, so seeking finds the wrong frames
        before = media.write(tmp_path / "a.ts", [media.scene()] * 40, fps=FPS)
        video.write_bytes(before.read_bytes() + video.read_bytes())
    if name == "short.mkv":  # the header promises ranges that are not there
        video.write_bytes(video.read_bytes()[: int(video.stat().st_size * 0.35)])
    cut = extract(video, tmp_path / "cut")
    if name == "v.mp4":
        assert [(job.number, job.seek) for job in jobs] == [(0, True), (1, True), (2, True)]
        assert cut[0]["tracks"] == 2
    assert cut == extract(video, tmp_path / "whole", monkeypatch)
    assert cut[0]["status"] == ("partial" if name == "short.mkv" else "ok")
    assert not list(tmp_path.glob("cut/_work/pieces/*"))


def test_ranges_resume_separately(rtm, tmp_path, pictures, jobs, monkeypatch):
    video, noting = media.write(tmp_path / "v.mp4", pictures, fps=FPS), Extractor._extract

    def interrupted(self, job, file):
        if job.number == 2:
            raise KeyboardInterrupt
        return noting(self, job, file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Extractor, "_extract", interrupted)
        extract(video, tmp_path / "out")
    listed, _ = extract(video, tmp_path / "out")
    assert [job.number for job in jobs] == [0, 1, 2]
    assert (listed["frames"], listed["tracks"]) == (len(pictures), 2)


def test_someone_undetected_is_carried_across_cuts(rtm, tmp_path, walk, jobs, monkeypatch):
    def load(*arguments, real=loading.load, **settings):
        models, nobody = real(*arguments, **settings), [np.zeros((0, 5), np.float32)]
        return replace(models, detect=lambda f: nobody if f[0].time_s else models.detect(f))

    monkeypatch.setattr(loading, "load", load)
    video = media.write(tmp_path / "v.mp4", [media.scene((media.figure(walk), 99))] * 78, fps=FPS)
    _, found = extract(video, tmp_path / "out")
    assert [(row["frame"], row["track_id"]) for row in found] == [(n, 0) for n in range(78)]
