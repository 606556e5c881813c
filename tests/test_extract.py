import json
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import harbatch
from harbatch import UsageError
from harbatch.skeleton import BODY25, COCO17, convert
from harbatch.stages.extract import driver
from harbatch.stages.extract.committer import Committer
from harbatch.stages.extract.worker import Extractor
from harbatch.storage.folder import Folder
from harbatch.storage.sources import Source
from tests.support import media
from tests.support.outputs import cli, extraction, rows, videos


@pytest.fixture
def extracted(monkeypatch):
    """The names of the videos that have really been read."""
    names, real = [], Extractor._extract

    def noting(self, job, file):
        names.append(os.path.basename(job.video.uri))
        return real(self, job, file)

    monkeypatch.setattr(Extractor, "_extract", noting)
    return names


def test_tables_follow_the_contract(archive, tmp_path, quick):
    (archive / "bad.mp4").write_text("not a video")
    media.write(archive / "nobody.mp4", [media.scene()] * 3)
    out = tmp_path / "out"
    summary = harbatch.extract(archive, out, **quick)
    assert summary.exit_code == 3
    listed, found = videos(out), rows(out)
    assert {name: row["status"] for name, row in listed.items() if not found[name]} == {
        "bad.mp4": "failed",
        "nobody.mp4": "ok",
    }
    video = listed["2.mp4"]
    assert (video["frames"], video["width"], video["height"], video["fps"]) == (
        6,
        512,
        256,
        pytest.approx(30, abs=0.01),
    )
    assert [(row["frame"], row["track_id"]) for row in found["2.mp4"]] == [(n, 0) for n in range(6)]
    assert np.shape(found["2.mp4"][0]["keypoints"]) == (25, 3)
    metadata = pq.read_table(out / "keypoints").schema.metadata
    assert json.loads(metadata[b"harbatch.joints"])[:2] == ["nose", "neck"]
    run = json.loads((out / "run.json").read_text())
    assert (run["state"], run["used"][0]["decoder"], len(run["weights"])) == ("finished", "pyav", 2)
    assert not list(out.glob("_work/pieces/*"))


def test_both_skeletons_hold_the_same_joints(archive, tmp_path, quick):
    joints = {}
    for name in ("body25", "coco17"):
        harbatch.extract(archive / "0.mp4", tmp_path / name, skeleton=name, **quick)
        joints[name] = np.array([row["keypoints"] for row in rows(tmp_path / name)["0.mp4"]])
    assert np.array_equal(convert(joints["body25"], BODY25, COCO17), joints["coco17"])


def test_a_rerun_redoes_only_what_changed(archive, tmp_path, quick, extracted):
    out = tmp_path / "out"
    (archive / "repaired.mp4").touch()
    (archive / "hopeless.mp4").touch()
    harbatch.extract(archive, out, **quick)
    before, shards = rows(out), list(out.glob("*/*.parquet"))
    extracted.clear()
    harbatch.extract(archive, out, **quick)
    assert sorted(extracted) == ["hopeless.mp4", "repaired.mp4"]
    assert list(out.glob("*/*.parquet")) == shards

    shutil.copy(archive / "3.mp4", archive / "repaired.mp4")
    shutil.copy(archive / "2.mp4", archive / "1.mp4")
    (archive / "0.mp4").unlink()
    extracted.clear()
    harbatch.extract(archive, out, **quick)
    assert extracted == ["1.mp4", "repaired.mp4", "hopeless.mp4"]  # those that failed go last
    assert rows(out) == before | {"1.mp4": before["2.mp4"], "repaired.mp4": before["3.mp4"]}


def test_pieces_survive_a_crash(archive, tmp_path, quick, extracted, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Committer, "_commit", full_disk)
        with pytest.raises(OSError, match="No space"):
            harbatch.extract(archive, tmp_path / "out", **quick)
    assert harbatch.status(tmp_path / "out").state == "stopped"
    shutil.copy(archive / "0.mp4", archive / "1.mp4")
    extracted.clear()
    harbatch.extract(archive, tmp_path / "out", **quick)
    assert extracted == ["1.mp4"]
    assert [len(found) for _, found in sorted(rows(tmp_path / "out").items())] == [4, 4, 6, 7]
    assert not list(tmp_path.glob("out/_work/pieces/*"))


def test_a_moved_archive_is_recognised_and_a_copy_refused(archive, tmp_path, quick, extracted):
    out = tmp_path / "out"
    harbatch.extract(archive, out, **quick)
    before = rows(out)
    extracted.clear()
    shutil.copytree(archive, tmp_path / "new", copy_function=shutil.copyfile)
    with pytest.raises(UsageError, match="is a copy of"):
        harbatch.extract(tmp_path / "new", out, **quick)
    shutil.rmtree(archive)
    for _ in range(2):
        harbatch.extract(tmp_path / "new", out, **quick)
    assert not extracted
    assert rows(out) == before
    assert videos(out)["0.mp4"]["uri"] == str(tmp_path / "new/0.mp4")


def test_any_file_name_and_the_same_name_twice(archive, tmp_path, quick):
    names = [
        "a/v.mp4",
        "b/v.mp4",
        "-视频 #1 (50%)?.MP4",
        "line\nbreak.mp4",
        os.fsdecode(b"caf\xe9.mp4"),
    ]
    for name in names:
        (tmp_path / "odd" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(archive / "0.mp4", tmp_path / "odd" / name)
    for _ in range(2):
        counts = harbatch.extract(tmp_path / "odd", tmp_path / "out", **quick).counts
        assert (counts["videos"], counts["ok"], counts["poses"]) == (5, 5, 20)


@pytest.mark.parametrize(("speed", "kept"), [(1, [0, 3, 6, 9, 12]), (0.5, [0, 6, 12])])
def test_fps_thins_by_real_time(tmp_path, walk, quick, speed, kept):
    media.write(tmp_path / "v.mkv", walk[:14])
    (tmp_path / "list.csv").write_text(f"video,speed\nv.mkv,{speed}\n")
    harbatch.extract(tmp_path / "list.csv", tmp_path / "out", fps=10, **quick)
    assert [row["frame"] for row in rows(tmp_path / "out")["v.mkv"]] == kept
    assert videos(tmp_path / "out")["v.mkv"]["frames"] == 14


def test_detect_size_finds_distant_people(rtm, tmp_path, walk):
    large = np.full((1440, 2560, 3), 128, np.uint8)
    large[700:752, 1000:1103] = walk[12][::5, ::5]
    media.write(tmp_path / "v.mp4", [large])
    found = [
        harbatch.extract(
            tmp_path / "v.mp4", tmp_path / str(size), detect_size=size, workers=0
        ).counts["poses"]
        for size in (None, 1600)
    ]
    assert found == [0, 1]


def test_outputs_are_protected(archive, tmp_path, quick):
    out = tmp_path / "out"
    harbatch.extract(archive / "0.mp4", out, **quick)
    with pytest.raises(UsageError, match=r"--skeleton is coco17, but .* was made with body25"):
        harbatch.extract(archive, out, skeleton="coco17", **quick)
    with Folder(str(out)).claimed(), pytest.raises(UsageError, match="Another run"):
        harbatch.extract(archive, out, **quick)
    shutil.copytree(archive, tmp_path / "project/videos")
    with pytest.raises(UsageError, match="harbatch did not write it"):
        harbatch.extract(archive, tmp_path / "project", **quick)
    assert os.listdir(tmp_path / "project") == ["videos"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(archive, tmp_path):
    with pytest.raises(UsageError, match="finds no GPU"):
        harbatch.extract(archive, tmp_path / "out", device="cuda")


def test_forget_erases_a_video_and_keeps_it_out(archive, tmp_path, quick):
    out = tmp_path / "out"
    harbatch.extract([archive / f"{n}.mp4" for n in range(3)], out, **quick)
    before = rows(out)
    with pytest.raises(UsageError, match="Nothing was erased"):
        harbatch.forget(out, ["1.mp4", "typo.mp4"])
    assert cli("forget", out, "1.mp4", archive / "3.mp4").returncode == 0
    del before["1.mp4"]
    assert rows(out) == before
    (archive / "1.mp4").rename(archive / "renamed.mp4")
    harbatch.extract(archive, out, **quick)
    assert rows(out) == before
    harbatch.forget(out, ["0", "2"])
    assert pq.read_table(out / "keypoints").shape == (0, 8)


def test_status_groups_failures_by_cause(archive, tmp_path, quick):
    for name in "ab":
        (archive / f"{name}.mp4").touch()
    harbatch.extract(archive, tmp_path / "out", **quick)
    assert "2 failed: the file is empty" in cli("status", tmp_path / "out").stdout
    status = json.loads(cli("status", tmp_path / "out", "--json").stdout)
    assert (status["state"], status["tables"]["counts"]["ok"]) == ("finished", 4)
    assert status["progress"]["frames_per_second"] > 0


def test_moves_double_nothing_and_hide_nothing_from_forget(archive, tmp_path, quick):
    out = tmp_path / "out"
    (archive / "empty.mp4").touch()
    harbatch.extract([archive / name for name in ("0.mp4", "1.mp4", "empty.mp4")], out, **quick)
    moved = archive.rename(tmp_path / "moved")
    harbatch.forget(out, moved / "1.mp4")
    (tmp_path / "list.txt").write_text("archive/0.mp4\nmoved/0.mp4\nmoved/empty.mp4\n")
    harbatch.extract(tmp_path / "list.txt", out, **quick)
    assert {row["uri"] for row in videos(out).values()} == {
        str(moved / "0.mp4"),
        str(moved / "empty.mp4"),
    }


def test_a_disk_that_vanishes_stops_the_run(tmp_path, quick, monkeypatch):
    gone = [Source(str(tmp_path / f"{n}.mp4"), 1, "stamp") for n in range(40)]
    monkeypatch.setattr(driver, "find_videos", lambda _: gone)
    with pytest.raises(harbatch.HarbatchError, match="in a row"):
        harbatch.extract("unmounted", tmp_path / "out", **quick)


def test_status_notices_a_run_that_was_killed(tmp_path):
    extraction(tmp_path, {"/v.mp4": []})
    run = json.loads((tmp_path / "run.json").read_text())
    run |= {"state": "running", "updated": "2020-01-01T00:00:00+00:00"}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert harbatch.status(tmp_path).state == "silent"
