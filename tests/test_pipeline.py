"""train and label, on stick figures whose actions are known."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import harbatch
from harbatch import UsageError
from harbatch.action.classifier import Classifier
from harbatch.action.features import Features
from harbatch.cluster import session
from harbatch.skeleton import BODY25
from harbatch.stages.stored_model import StoredModel
from tests.support import media
from tests.support.outputs import ACTIONS, extraction, person, rows, videos


def test_the_model_learns_and_is_stored_whole(work):
    predictions = pq.read_table(work / "model/predictions.parquet").to_pylist()
    assert len(predictions) == 12
    assert all(row["label"] == row["predicted"] for row in predictions)
    assert json.loads((work / "model/metrics.json").read_text())["test"]["accuracy"] == 1
    spec = json.loads((work / "model/model.json").read_text())
    assert (spec["classes"], spec["skeleton"], spec["pack"], spec["fps"]) == (
        list(ACTIONS),
        "body25",
        "rtm-s",
        30,
    )


def test_features_ignore_place_and_size_and_treat_absence_as_absence():
    clip = torch.from_numpy(person("walk").keypoints[None, :30])
    moved = (clip * torch.tensor([3, 3, 1]) + torch.tensor([50, -20, 0])) * (clip[..., 2:] > 0)
    features = Features(BODY25)
    assert torch.allclose(features(clip), features(moved), atol=1e-3)
    clip[:, :, 8:15] = moved[:, :, 8:15] = 0  # from the waist up
    assert torch.allclose(features(clip), features(moved), atol=1e-3)
    assert not features(torch.zeros_like(clip))[..., :-13].any()


def test_segments_follow_each_person(work, tmp_path):
    changing = [person("wave", 0, 4, fps=25), person("squat", 4, 8, fps=25)]
    people = {
        "/v.mp4": [
            *changing,
            person("walk", 2, 6, fps=25, track=1),
            person("wave", 7, 7.7, fps=25, track=2),
        ]
    }
    extraction(tmp_path / "keypoints", people | {"/nobody.mp4": []})
    harbatch.label(tmp_path / "keypoints", work / "model", tmp_path / "out")
    found = rows(tmp_path / "out", "segments")
    assert found["nobody.mp4"] == []
    segments = found["v.mp4"]
    assert [(s["track_id"], s["label"]) for s in segments] == [
        (0, "wave"),
        (0, "squat"),
        (1, "walk"),
        (2, "wave"),
    ]
    assert segments[0]["end_s"] == segments[1]["start_s"] == pytest.approx(4, abs=0.4)
    assert [segments[2][name] for name in ("start_s", "end_s", "start_frame", "end_frame")] == [
        2,
        6,
        50,
        149,
    ]


def test_the_model_sees_the_training_clips_when_it_labels(work, tmp_path, monkeypatch):
    seen, real = [], Classifier.judge
    monkeypatch.setattr(
        Classifier, "judge", lambda self, clips: seen.extend(clips) or real(self, clips)
    )
    harbatch.label(work / "keypoints", work / "model", tmp_path)
    assert {clip.tobytes() for clip in harbatch.read_clips(work / "dataset").keypoints} <= {
        clip.tobytes() for clip in seen
    }


def test_a_new_model_keeps_the_old_aside_and_relabels(work, tmp_path):
    def train(labels):
        (tmp_path / "l.csv").write_text(f"video,label\nwalk/p0,{labels[0]}\nwave/p0,{labels[1]}\n")
        harbatch.build(work / "keypoints", tmp_path / "l.csv", tmp_path / "set")
        harbatch.train(tmp_path / "set", tmp_path / "model", epochs=2)
        harbatch.label(work / "keypoints", tmp_path / "model", tmp_path / "out")
        assert set(pq.read_table(tmp_path / "out/segments")["label"].to_pylist()) <= {
            *labels,
            "unknown",
        }
        return {
            path: path.stat().st_mtime_ns
            for path in tmp_path.glob("[mo]*/**/*")
            if path.is_file() and path.name != "lock"
        }

    assert train("ab") == train("ab")
    train("cd")
    (aside,) = tmp_path.glob("model/earlier/*")
    assert StoredModel.read(str(aside)).spec.classes == ["a", "b"]
    with pytest.raises(UsageError, match="--size is small"):
        harbatch.train(tmp_path / "set", tmp_path / "model", epochs=2, size="small")


def test_forgetting_reaches_the_labels(work, tmp_path):
    shutil.copytree(work / "keypoints", tmp_path / "keypoints")
    harbatch.label(tmp_path / "keypoints", work / "model", tmp_path / "out")
    harbatch.forget(tmp_path / "keypoints", "walk/p0")
    harbatch.forget(tmp_path / "out", "wave/p0")
    assert (
        harbatch.label(tmp_path / "keypoints", work / "model", tmp_path / "out").counts["videos"]
        == 13
    )
    assert len(set(pq.read_table(tmp_path / "out/windows")["video_id"].to_pylist())) == 13


def test_actors_give_the_results_of_one_process(work, tmp_path):
    with session.connected(None, 2):
        harbatch.build(
            work / "keypoints",
            "folders",
            tmp_path / "set",
            subject_pattern=r"p\d+(?=\.)",
            workers=2,
        )
        assert harbatch.train(tmp_path / "set", tmp_path / "model", epochs=2, workers=1).metrics[
            "test"
        ]
        harbatch.label(work / "keypoints", work / "model", tmp_path / "ray", workers=2)
    harbatch.label(work / "keypoints", work / "model", tmp_path / "inline", workers=0)
    assert pq.read_table(tmp_path / "set/clips") == pq.read_table(work / "dataset/clips")
    on_ray, inline = (
        pq.read_table(tmp_path / n / "segments").drop("confidence").sort_by("uri")
        for n in ("ray", "inline")
    )
    assert on_ray == inline


def test_videos_to_labels_to_an_overlay(work, archive, tmp_path, pack):
    (archive / "bad.mp4").touch()
    out = tmp_path / "out"
    summary = harbatch.label(
        [archive / "3.mp4", archive / "bad.mp4"], work / "model", out, models=pack.name, workers=0
    )
    assert (summary.exit_code, videos(out)["bad.mp4"]["status"]) == (3, "failed")
    assert [(s["start_frame"], s["end_frame"]) for s in rows(out, "segments")["3.mp4"]] == [(0, 6)]
    harbatch.render(out, "3.mp4", tmp_path / "overlay.mp4")
    drawn = media.read(tmp_path / "overlay.mp4")
    plain = media.read(archive / "3.mp4")[0].rgb(
        (0, 0, 512, 256), (drawn[0].width, drawn[0].height)
    )
    changed = np.abs(media.picture(drawn[0]).astype(int) - plain).max(-1) > 80
    box = harbatch.read_keypoints(out / "extract", "3.mp4").box[0] * drawn[0].width / 512
    assert len(drawn) == 7
    assert (
        changed[:, int(box[0]) : int(box[2])].sum()
        > 10 * changed[:, : int(box[0]) - 20].sum() + 200
    )


def test_the_examples_in_the_docs_run(work, tmp_path, monkeypatch, capsys):
    for name in ("keypoints", "dataset"):
        (tmp_path / name).symlink_to(work / name)
    monkeypatch.chdir(tmp_path)
    harbatch.label("keypoints", work / "model", "labels")
    page = (Path(__file__).parents[1] / "docs/tables.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) >= 3
    for example in examples:
        exec(example, {})
        assert capsys.readouterr().out
