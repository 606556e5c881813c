import json
import shutil
from pathlib import Path

import pytest

import harbatch
from harbatch import UsageError
from harbatch.job import estimating, loading, probing
from tests.support import media
from tests.support.outputs import videos

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.mark.parametrize("path", sorted(JOBS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_examples_load(path):
    for name, settings in loading.load(str(path)).items():
        assert settings.out.endswith(f"/{name}")


def test_only_what_depends_on_a_change_is_redone(archive, tmp_path, quick):
    (tmp_path / "job.yaml").write_text(f"""
        out: run
        extract:
          sources: archive
          models: {quick["models"]}
          detect-size: {quick["detect_size"]}
          workers: 0
        build: {{labels: labels.csv, length: 4}}
        train: {{epochs: 1}}
        label:
    """)

    def run(labels):
        (tmp_path / "labels.csv").write_text(f"video,label\n0,a\n1,{labels}\n")
        assert harbatch.run(tmp_path / "job.yaml").exit_code == 0
        return {
            path.parent.name: path.stat().st_mtime_ns for path in tmp_path.glob("run/*/run.json")
        }

    first, relabelled = run("b"), run("c")
    shutil.copy(archive / "0.mp4", archive / "new.mp4")
    grown = run("c")
    assert {name for name in first if first[name] != relabelled[name]} == {
        "build",
        "train",
        "label",
    }
    assert {name for name in first if grown[name] != relabelled[name]} == {"extract", "label"}
    assert len(videos(tmp_path / "run/label")) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trian: {}", "Did you mean train"),
        ("train: {epoch: 3}", "under train: .*--datasets is required"),
        ("build: {labels: folders, vall: 0}", "Did you mean val"),
        ("build: {labels: missing.csv}", "There is no file"),
        ("label: {sources: nowhere, model: m}", "No videos were found"),
        ("label: [", "is not YAML"),
    ],
)
def test_the_whole_file_is_checked_before_any_work(archive, tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(f"out: run\nextract: {{sources: archive}}\n{text}\n")
    with pytest.raises(UsageError, match=message):
        harbatch.run(tmp_path / "job.yaml")
    assert not (tmp_path / "run").exists()


def test_a_later_stages_settings_and_an_unwritable_out_are_found_first(
    archive, tmp_path, work, quick
):
    extract = f"extract: {{sources: archive, models: {quick['models']}}}"
    shutil.copytree(work / "dataset", tmp_path / "run/build")
    for text, message in {
        "out: run\nbuild: {labels: folders}": "--subject-pattern is the default",
        "out: archive/0.mp4/run": "cannot start",
        f"out: run\nlabel: {{model: {work}/model, threshold: fly=1}}": "--threshold",
    }.items():
        (tmp_path / "job.yaml").write_text(f"{text}\n{extract}")
        with pytest.raises(UsageError, match=message):
            harbatch.run(tmp_path / "job.yaml")
    assert not (tmp_path / "run/extract").exists()


def test_a_dry_run_estimates_what_is_left_and_writes_nothing(tmp_path, walk, quick, monkeypatch):
    monkeypatch.setattr(estimating, "VIDEOS_TRIED", 2)
    for n in range(3):
        media.write(tmp_path / f"videos/{n}.mp4", walk[5 * n : 5 * n + 30])
    job = tmp_path / "job.yaml"
    job.write_text(json.dumps({"out": "run", "extract": {"sources": "videos"} | quick}))
    guess = harbatch.run(job, dry_run=True).stages["extract"]
    assert not (tmp_path / "run").exists()
    assert guess.videos == 3
    assert 3600 * guess.video_hours == pytest.approx(3, rel=0.1)
    assert guess.seconds > 0
    harbatch.run(job)
    (shard,) = tmp_path.glob("run/extract/keypoints/*")
    assert guess.output_bytes == pytest.approx(shard.stat().st_size, rel=0.6)
    assert "0 videos to do, and 3 done" in str(harbatch.run(job, dry_run=True))


def test_a_label_file_that_only_moves_changes_nothing(work, tmp_path):
    names = []
    for folder in ("here", "there"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "l.csv").write_text("video,label\nwave/p0,a\nwalk/p1,b\n")
        names.append(
            harbatch.build(work / "keypoints", tmp_path / folder / "l.csv", tmp_path / "set").files
        )
    assert names[0] == names[1]


def test_doctor_says_what_works_and_how_to_mend_the_rest(quick, bucket, proxy):
    settings = {"out": f"s3://{bucket.name}/runs", "address": "http://user:secret@127.0.0.1:1"}
    found = harbatch.doctor(models=quick["models"], **settings)
    assert [f.topic for f in found.findings if not f.is_fine] == ["cluster"]
    assert found.exit_code == 1
    assert "RAY_AUTH_TOKEN" in str(found)
    assert "secret" not in str(found)
    assert not list(bucket.objects.all())
    proxy.fault = lambda method, path: 403
    assert "check the credentials" in str(harbatch.doctor(models="none", **settings))


def test_label_is_probed_with_the_pack_of_the_keypoints_that_it_learns_from(
    archive, tmp_path, work
):
    shutil.copytree(work / "keypoints", tmp_path / "given")
    record = tmp_path / "given/run.json"
    record.write_text(record.read_text().replace("rtm-s", "blaze"))
    (tmp_path / "job.yaml").write_text(
        "out: ~/run\nbuild: {keypoints: given, labels: folders}\ntrain:\nlabel: {sources: archive}"
    )
    stages = loading.load(str(tmp_path / "job.yaml"))
    assert [pack.name for pack in probing.packs_of(stages)] == ["blaze"]
