"""`unknown`, thresholds, scoring segments, exports and rendering."""

import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import harbatch
from harbatch import UsageError
from harbatch.action.segment_scores import NONE, Span, Tally
from harbatch.formats import segment_files
from harbatch.formats.labels import read_labels
from harbatch.stages.label import worker
from tests.support import media
from tests.support.outputs import cli, extraction, person, rows

SCENE = {
    "/v.mp4": [person("wave", 0, 4), person("squat", 4, 8), person("walk", 2, 6, track=1, x=500)]
}


@pytest.fixture
def labelled(work, tmp_path):
    harbatch.label(extraction(tmp_path / "keypoints", SCENE), work / "model", tmp_path / "out")
    return tmp_path / "out"


def labels(out):
    return [row["label"] for row in rows(out, "segments")["v.mp4"]]


def test_unfamiliar_and_barely_visible_people_are_unknown(work, tmp_path):
    lying, hidden = person("wave", track=1), person("wave", track=2)
    lying.keypoints[..., :2] = lying.keypoints[..., 1::-1].copy()
    hidden.keypoints[:, 3:] = 0
    people = {"/v.mp4": [person("wave", seed=9), lying, hidden, person("wave", 0, 0.1, track=3)]}
    harbatch.label(extraction(tmp_path / "keypoints", people), work / "model", tmp_path / "out")
    assert labels(tmp_path / "out") == ["wave", "unknown", "unknown", "unknown"]


def test_thresholds_change_without_running_the_model(work, labelled, monkeypatch):
    monkeypatch.setattr(worker, "Labeller", None)
    before, arguments = (
        rows(labelled, "windows"),
        (labelled.parent / "keypoints", work / "model", labelled),
    )
    harbatch.label(*arguments, threshold="Walk=1")
    assert labels(labelled) == ["wave", "squat", "unknown"]
    harbatch.label(*arguments)
    assert labels(labelled) == ["wave", "squat", "walk"]
    assert rows(labelled, "windows") == before
    assert len(list(labelled.glob("videos/*"))) == 1
    with pytest.raises(UsageError, match="The classes are squat, walk, wave"):
        harbatch.label(*arguments, threshold="fly=0.5")


def test_blocks_do_not_show(work, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "BLOCK_STEPS", 47)
    harbatch.label(tmp_path / "keypoints", work / "model", tmp_path / "blocks")
    whole, parted = (pq.read_table(out / "windows") for out in (labelled, tmp_path / "blocks"))
    assert whole.drop(["probabilities", "novelty"]) == parted.drop(["probabilities", "novelty"])
    assert np.allclose(
        whole["probabilities"].to_pylist(), parted["probabilities"].to_pylist(), atol=1e-5
    )


def test_segment_scores_by_hand():
    truth = [
        Span("fall", 0, 10, None),
        Span("fall", 20, 30, None),
        Span("fall", 40, 50, None),
        Span(NONE, 60, 70, None),
    ]
    predicted = [
        Span("fall", 0, 8, 0),
        Span("fall", 20, 23, 1),
        Span(NONE, 40, 50, 0),
        Span("fall", 65, 66, 0),
    ]
    (tally := Tally()).add(truth, predicted, 1800, 10)
    found = tally.result()
    assert found["frame_accuracy"] == (8 + 3 + 0 + 9) / 40
    assert found["f1"] == pytest.approx({"0.1": 2 / 3, "0.25": 2 / 3, "0.5": 1 / 3})
    assert found["per_class"]["fall"] == {
        "events": 3,
        "found": 2,
        "segments": 3,
        "false_alarms": 1,
        "false_alarms_per_hour": 2,
    }


def test_eval_wants_the_right_person_and_leaves_out_training_videos(work, labelled, tmp_path):
    harbatch.label(work / "keypoints", work / "model", labelled)
    harbatch.label(tmp_path / "keypoints", work / "model", labelled)
    subject = harbatch.read_clips(work / "dataset", "train").subject[0]
    truth = (
        f"video,label,start_s,end_s,track_id,x1,y1,x2,y2\nwalk/{subject},squat,0,4,0\n"
        "v,Wave,0,4,0\nv,squat,4,8,0\n"
    )
    (tmp_path / "right.csv").write_text(truth + "v,walk,2,6,,.65,.41,.75,.8\n")
    (tmp_path / "wrong.csv").write_text(truth + "v,walk,2,6,0\n")
    right, wrong = (
        harbatch.eval(labelled, labels=tmp_path / f"{name}.csv").metrics
        for name in ("right", "wrong")
    )
    assert (right["videos"], right["trained_on"], right["f1"]["0.5"]) == (1, 1, 1)
    assert right["frame_accuracy"] > 0.95
    assert wrong["per_class"]["walk"]["found"] == 0
    assert (
        "Segment F1: 1.000 at 0.1"
        in cli("eval", labelled, "--labels", tmp_path / "right.csv").stdout
    )


def test_exports_of_labels(labelled, tmp_path):
    for name in ("csv", "vtt", "label-studio"):
        harbatch.export(name, labelled, tmp_path / name)
    table = list(csv.DictReader((tmp_path / "csv/segments.csv").read_text().splitlines()))
    assert [row["label"] for row in table] == labels(labelled)
    assert [row.track_id for row in read_labels(str(tmp_path / "csv/segments.csv"))] == [0, 0, 1]
    assert (
        "\n\n00:00:02.000 --> 00:00:06.000\n1: walk\n"
        in (tmp_path / "vtt/subtitles/v.vtt").read_text()
    )
    (task,) = json.loads((tmp_path / "label-studio/tasks.json").read_text())
    (tmp_path / "back.json").write_text(json.dumps([{**task, "annotations": task["predictions"]}]))
    assert read_labels(str(tmp_path / "back.json"))[-1].frames == (60, 179)
    cue = {"start_s": 3600.5, "end_s": 3601, "track_id": 0, "label": "<b>\n\na --> b"}
    assert segment_files.webvtt([cue]).endswith(
        b"01:00:00.500 --> 01:00:01.000\n0: &lt;b&gt; a --&gt; b\n"
    )


def test_skeletons_alone_need_no_video_and_replace_only_our_own_file(labelled, tmp_path):
    out = tmp_path / "private.mp4"
    for _ in range(2):
        harbatch.render(labelled, "v", out, start=1.5, end=2.5, skeleton_only=True)
    frames = media.read(out)
    assert (len(frames), frames[0].width) == (30, 1000)
    lit = [media.picture(frame)[150:450, 440:600].max() > 150 for frame in frames]
    assert lit == [False] * 15 + [True] * 15  # the second person comes at 2 s
    with pytest.raises(UsageError, match="no frame from"):
        harbatch.render(labelled, "v", out, start=7.99, skeleton_only=True)
    with pytest.raises(UsageError, match="gone or has changed"):
        harbatch.render(labelled, "v", out)
    shutil.copy(media.write(tmp_path / "mine.mp4", [media.scene()]), out)
    with pytest.raises(UsageError, match="harbatch did not write it"):
        harbatch.render(labelled, "v", out, skeleton_only=True)


def test_a_time_range_shows_those_frames(tmp_path, walk, quick):
    harbatch.extract(
        media.write(tmp_path / "v.mp4", walk[::3], fps=5), tmp_path / "out", fps=1, **quick
    )
    harbatch.render(tmp_path / "out", "v", tmp_path / "part.mp4", start=2, end=3)
    frames = media.read(tmp_path / "part.mp4")
    first = frames[0].rgb(frames[0].bounds, (512, 256))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(5) / 5)
    assert media.difference(first, walk[30]) < min(
        media.difference(first, walk[n]) for n in (27, 33)
    )


def test_other_keypoints_of_the_same_videos_are_labelled_again(work, labelled, tmp_path):
    other = extraction(tmp_path / "other", {"/v.mp4": [person("squat", 0, 12)]})
    run = json.loads((other / "run.json").read_text())
    (other / "run.json").write_text(json.dumps(run | {"fixed": run["fixed"] | {"exact": True}}))
    harbatch.label(other, work / "model", labelled)
    assert labels(labelled) == ["squat"]


def test_events_after_the_damage_are_not_scored(work, tmp_path):
    keypoints = extraction(
        tmp_path / "keypoints", {"/v.mp4": [person("wave")]}, status="partial", error="cut"
    )
    harbatch.label(keypoints, work / "model", tmp_path / "out")
    (tmp_path / "l.csv").write_text("video,label,start_s,end_s\nv,wave,0,4\nv,wave,7,9\n")
    found = harbatch.eval(tmp_path / "out", labels=tmp_path / "l.csv").metrics
    assert (found["frame_accuracy"], found["per_class"]["wave"]["events"]) == (1, 1)
