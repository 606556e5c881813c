import shutil
from pathlib import Path

import pytest

import harbatch
from harbatch import UsageError
from harbatch.job import loading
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
