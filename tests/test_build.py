import csv
import json
from collections import Counter

import numpy as np
import pytest

import harbatch
from harbatch import UsageError, tables
from harbatch.stages.build import cutting
from tests.support.outputs import extraction, person


@pytest.fixture
def build(tmp_path):
    def run(tracks, labels, out="set", **settings):
        if tracks:
            extraction(tmp_path / "keypoints", tracks)
        name = tmp_path / ("labels.json" if labels.startswith("[") else "labels.csv")
        name.write_text(labels)
        source = labels if labels == "folders" else name
        card = harbatch.build(tmp_path / "keypoints", source, tmp_path / out, **settings)
        return card, harbatch.read_clips(tmp_path / out)

    return run


def test_folders_become_clips_as_in_mpose2021(build):
    waving = person("wave", 0, 80 / 30)
    card, clips = build(
        {
            "/wave/a.mp4": [waving],
            "/Sit Down/b.mp4": [person(end_s=1.5)],
            "/sit_down/c.mp4": [person(end_s=1)],
        },
        "folders",
    )
    assert card.classes == ["Sit Down", "wave"]
    assert clips.length[clips.label == "wave"].tolist() == [30, 30, 20]
    frames = clips.keypoints[clips.label == "wave"].reshape(90, 25, 3)
    assert np.array_equal(frames[:80], waving.keypoints)
    assert not frames[80:].any()
    assert card.dropped == {"tails shorter than two thirds of a clip": 1}
    assert "1.00 s" in str(card)
    assert (card.joint_coverage["nose"], card.joint_coverage["left_heel"]) == (1, 0)


def test_sources_of_any_rate_agree(build, tmp_path):
    people = {f"/walk/{fps}.mp4": [person("walk", fps=fps)] for fps in (15, 25, 240)}
    slow = person("walk", fps=120)
    slow.time_s[:] *= 4
    extraction(tmp_path / "keypoints", {"/walk/slow.mp4": [slow]}, speed=0.25)
    card, clips = build(people, "folders", background="no")
    assert card.fps == 25
    firsts = clips.keypoints[clips.start_s == 0][..., :2]
    assert len(firsts) == 4
    assert np.abs(firsts - firsts[0]).max() < 5


def test_short_gaps_are_filled_and_long_ones_split(build):
    walking = person("walk", 0, 6)
    kept = walking[~np.isin(walking.frame, [*range(10, 20), *range(60, 100)])]
    _, clips = build({"/a/v.mp4": [kept]}, "folders")
    assert np.round(clips.start_s * 30).tolist() == [0, 30, 100, 130, 160]
    assert np.abs(clips.keypoints[0, :, 0] - walking.keypoints[:30, 0]).max() < 3


def test_a_brief_action_yields_one_clip_with_its_context(build):
    _, clips = build(
        {"/v.mp4": [person()]}, "video,label,start_s,end_s\nv,punch,2,2.2\nv,tap,0,0.01\n"
    )
    assert (clips.start_s.tolist(), clips.length.tolist()) == ([0, 1.6], [30, 30])


def test_blocks_and_row_groups_do_not_show(build, monkeypatch):
    people, labels = {"/a/v.mp4": [person("walk", 0, 40.8)]}, "folders"
    _, whole = build(people, labels, stride=7)
    monkeypatch.setattr(cutting, "BLOCK_STEPS", 100)
    monkeypatch.setattr(tables, "ROW_GROUP_ROWS", 50)
    _, parted = build(people, labels, "parted", stride=7)
    assert parted.sample_id.tolist() == whole.sample_id.tolist()
    assert np.array_equal(parted.keypoints, whole.keypoints)


def test_the_main_actor_is_taken_and_a_close_call_is_listed(build, tmp_path):
    people = {
        "/clear.mp4": [person("wave"), person(track=1, x=800, height=60)],
        "/helper.mp4": [person("squat", height=170), person("walk", track=1, x=500, height=300)],
        "/broken.mp4": [person("wave", 0, 2), person("wave", 2, 4, track=1)],
    }

    labels = "video,label\nclear,a\nhelper,b\nbroken,c\n"
    card, clips = build(people, labels)
    assert set(zip(clips.label, clips.track_id, strict=True)) == {("a", 0), ("c", 0), ("c", 1)}
    (row,) = csv.DictReader((tmp_path / "set/left_out.csv").read_text().splitlines())
    assert row["where"].endswith("line 3")
    assert "close call" in row["reason"]
    assert "The class 'b' has no clip." in card.notes

    assert len(build(None, labels, "all", people="all")[1]) == 20
    _, clips = build(None, "video,label,track_id\nhelper,b,0\nclear,a,1\n", "given")
    assert set(zip(clips.label, clips.track_id, strict=True)) == {("b", 0), ("a", 1)}


def test_a_sheet_of_events_alone_gets_a_background(build):
    moving = [
        person("stand", 0, 30),
        person("squat", 30, 32),
        person("wave", 32, 45),
        person("stand", 45, 90),
    ]
    people = {"/v.mp4": moving, "/unseen.mp4": [person("walk", 0, 60)]}
    card, clips = build(people, "video,label,start_s,end_s\nv,fall,0:30,0:32\n")
    assert Counter(clips.label) == {"fall": 2, "background": 6}
    assert len(set(clips.video_id)) == 1
    starts = clips.start_s[clips.label == "background"]
    assert ((starts <= 28) | (starts >= 33)).all()
    assert ((starts >= 33) & (starts < 45)).sum() >= 2  # by chance alone it would be under one
    assert card.dropped["background clips beyond --background-ratio"] == 80


def test_bad_rows_are_reported_by_line(build):
    people = {
        "/a/v.mp4": [person()],
        "/b/v.mp4": [person()],
        "/long.mp4": [person(end_s=1300, fps=1)],
    }
    labels = (
        "video,label,start_s,end_s\na/v,x,0,2\nv,x,0,2\nw,x,0,2\na/v,x,3,1\na/v,x,1,99\n"
        'a/v,,1,2\na/v,x,soon,2\nlong,x,"1,200","1,250"\n'
    )
    with pytest.raises(UsageError) as caught:
        build(people, labels)
    expected = [
        "fits 2 videos",
        "no extracted video",
        "end after the start",
        "lasts 4 s",
        "label is empty",
        "'soon'",
        "could mean",
    ]
    for line, (text, words) in enumerate(
        zip(str(caught.value).splitlines()[1:], expected, strict=False), 3
    ):
        assert f"line {line}: " in text
        assert words in text
    card, _ = build(None, labels, skip_bad_rows=True, fps=30)
    assert card.dropped["the row cannot be used"] == 7


def test_integer_labels_sort_by_value(build):
    card, clips = build(
        {f"/{n}.mp4": [person(end_s=1)] for n in "abcd"},
        "a.mp4 100\nb.mp4 -1\nc.mp4 20\nd.mp4 020\n",
    )
    assert (card.classes, clips.label_id.tolist()) == (["-1", "20", "100"], [2, 0, 1, 1])


PEOPLE = {
    f"/{a}/s{s}_{n}.mp4": [person(end_s=2)] for a in "abc" for s in range(10) for n in range(2)
}


def test_subjects_never_cross_splits_and_the_seed_decides(build):
    def split(out, people=None, **settings):
        card, clips = build(
            people, "folders", out, subject_pattern=r"/(s\d+)_", val=0.2, **settings
        )
        assert not card.people_may_overlap
        assert all(row == {"train": 24, "val": 8, "test": 8} for row in card.by_class.values())
        return sorted(set(zip(clips.subject, clips.split, strict=True)))

    first = split("a", PEOPLE)
    assert len(first) == 10
    assert first == split("b") != split("c", seed=1)


def test_without_subjects_videos_stay_whole_and_scores_say_so(build):
    card, clips = build(PEOPLE, "folders")
    assert len(set(zip(clips.video_id, clips.split, strict=True))) == len(PEOPLE)
    assert all(row == {"train": 26, "val": 6, "test": 8} for row in card.by_class.values())
    assert "same people may be in several splits" in str(card)
    assert set(build(None, "folders", "none", val=0, test=0)[1].split) == {"train"}


def test_a_split_column_is_honoured_and_binds_its_subject(build):
    labels = (
        "video,label,subject,split\na/s0_0,a,Ann,Testing\na/s0_1,a,ann,\nb/s1_0,b,Bo,train\n"
        "a/s1_0,a,Bo,train\n"
    )
    card, _ = build(PEOPLE, labels)
    assert card.by_subject == {"Ann": {"test": 4}, "Bo": {"train": 4}}


def test_a_class_with_one_subject_stays_in_training(build):
    labels = (
        "video,label,subject\n"
        + "".join(f"a/s{s}_0,a,{s}\n" for s in range(10))
        + "b/s3_0,rare,3\n"
    )
    for seed in range(5):
        card, _ = build(PEOPLE if not seed else None, labels, str(seed), seed=seed, test=0.6)
        assert card.by_class["rare"] == {"train": 2}


def test_changed_inputs_rebuild_and_changed_settings_are_refused(build, tmp_path):
    build(PEOPLE, "video,label\na/s0_0,a\nb/s0_0,b\n")
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("set/clips/*")}
    build(None, "Video;Label\na/s0_0;a\nb/s0_0;b\n")
    assert stamps == {path: path.stat().st_mtime_ns for path in tmp_path.glob("set/clips/*")}
    _, clips = build(None, "video,label\na/s0_0,a\nb/s0_0,c\n")
    assert Counter(clips.label) == {"a": 2, "c": 2}
    assert not stamps.keys() & set(tmp_path.glob("set/clips/*"))
    with pytest.raises(UsageError, match="--length is 20"):
        build(None, "folders", length=20)


def test_names_stay_text_in_the_card_and_the_list(build, tmp_path):
    build({"/v.mp4": [person()]}, "=cmd(),1,0.1,0.1,0.5,0.5,1\nv,1,0.16,0.4,0.24,0.8,1\n")
    assert ",'=cmd()" in (tmp_path / "set/left_out.csv").read_text()
    build(None, "video,label\nv,<b>a|b</b>\n", "marked")
    assert r"\<b\>a\|b\</b\>" in (tmp_path / "marked/card.md").read_text()


def test_kinetics_excerpts_and_whole_videos(build):
    people = {"/-abc_000417_000427.mp4": [person(end_s=10)], "/whole.mp4": [person(end_s=20)]}
    labels = (
        "label,youtube_id,time_start,time_end,split,is_cc\na,-abc,417,427,train,0\n"
        "b,whole,5,15,val,0\nb,absent,0,10,val,0\n"
    )
    card, clips = build(people, labels)
    assert clips.start_s.tolist() == [*range(10), *range(5, 15)]
    assert card.by_class == {"a": {"train": 10}, "b": {"val": 10}}
    assert card.dropped == {"its video was not extracted": 1}


def test_ava_boxes_pick_their_tracks(build):
    people = {"/film.mkv": [person(x=200), person(track=1, x=700, height=300)]}
    labels = (
        "film,0902,0.16,0.41,0.24,0.8,12,0\nfilm,0902,0.64,0.2,0.76,0.8,80,1\n"
        "film,0903,0.4,0,0.5,0.3,12,2\n"
    )
    card, clips = build(people, labels)
    assert list(zip(clips.label, clips.track_id, clips.start_s, strict=True)) == [
        ("12", 0, 1.5),
        ("80", 1, 1.5),
    ]
    assert card.dropped == {"no track fills its box": 1}


def test_label_studio_frames_count_from_one(build):
    regions = [
        {"ranges": [{"start": s, "end": e}], "timelinelabels": [n]}
        for s, e, n in ((1, 30, "a"), (31, 90, "b"))
    ]
    task = {"data": {"video": "/data/upload/1/0a1b2c3d-My_video.mp4"}}
    labels = json.dumps([task | {"annotations": [{"result": [{"value": r} for r in regions]}]}])
    _, clips = build({"/My video.mp4": [person()]}, labels)
    assert (clips.start_s.tolist(), clips.label.tolist()) == ([0, 1, 2], ["a", "b", "b"])
    assert build(None, labels, "at24", label_fps=24)[1].start_s[1] == pytest.approx(1.25, abs=0.02)


def test_a_skipped_event_does_not_become_background(build):
    people = {f"/{name}.mp4": [person(end_s=20)] for name in "ab"}
    labels = "video,label,start_s,end_s\na,fall,1,3\na,fall,10,\nb,fall,1,3\n"
    _, clips = build(people, labels, skip_bad_rows=True)
    assert len(set(clips.video_id[clips.label == "background"])) == 1


def test_frame_numbers_follow_a_rate_that_varies(build):
    track = person(end_s=30)
    track = track[(track.frame < 300) | (track.frame % 3 == 0)]
    track.frame[:] = np.arange(len(track))
    _, clips = build(
        {"/v.mp4": [track]},
        "video,label,start_frame,end_frame\nv,a,240,299\n",
        fps=30,
        background="no",
    )
    assert clips.start_s.tolist() == [8, 9]


def test_someone_who_comes_later_is_not_taken_for_the_actor(build):
    people = {
        "/v.mp4": [person("squat", 0, 1.5), person("walk", 1.5, 5, track=1, x=600, height=250)]
    }
    with pytest.raises(UsageError, match="close call"):
        build(people, "folders", background="no")


def test_a_box_picks_someone_who_is_there_at_the_middle(build):
    people = {"/v.mp4": [person(end_s=2), person(start_s=3, end_s=10, track=1, x=205)]}
    _, clips = build(people, "video,label,start_s,end_s,x1,y1,x2,y2\nv,a,0,10,.166,.42,.234,.79\n")
    assert set(clips.track_id) == {1}


def test_label_studio_tasks_cannot_share_a_video(build):
    result = [{"value": {"ranges": [{"start": 1, "end": 60}], "timelinelabels": ["a"]}}]
    tasks = [
        {"data": {"video": f"s3://b/p{n}/cam.mp4"}, "annotations": [{"result": result}]}
        for n in (1, 2)
    ]
    with pytest.raises(UsageError, match="both fit only"):
        build({"/p1/cam.mp4": [person()]}, json.dumps(tasks))


def test_a_point_in_a_file_of_decimal_commas_is_doubted(build):
    with pytest.raises(UsageError, match="could mean 1250 s"):
        build(
            {"/v.mp4": [person(end_s=1400, fps=1)]},
            "video;label;start;end\nv;a;12,5;14\nv;a;1.250;1.300\n",
        )


def test_a_stated_split_holds_even_if_its_row_gives_no_clip(build):
    labels = "video,label,subject,split,track_id\na/s0_0,a,p,test,7\na/s0_1,a,p,,\nb/s1_0,b,q,,\n"
    assert build(PEOPLE, labels)[0].by_subject["p"] == {"test": 2}


def test_people_who_share_clips_share_a_split(build):
    pairs = {f"/{n}.mp4": [person(), person(track=1, x=600)] for n in range(6)}
    labels = "video,label,subject\n" + "".join(f"{n},{x},{x}{n}\n" for n in range(6) for x in "ab")
    _, clips = build(pairs, labels, people="all")
    assert len(set(zip(clips.video_id, clips.split, strict=True))) == 6


def test_copies_of_a_video_share_a_split(build, tmp_path):
    extraction(tmp_path / "keypoints", PEOPLE, fingerprint="same")
    assert set(build(None, "folders")[1].split) == {"train"}


def test_corrections_replace_earlier_labels_and_give_no_background(tmp_path):
    extraction(tmp_path / "keypoints", {f"/{name}.mp4": [person(end_s=20)] for name in "ab"})
    (tmp_path / "first.csv").write_text("video,label,start_s,end_s\na,fall,2,8\n")
    (tmp_path / "more.csv").write_text(
        "video,label,start_s,end_s,complete\na,background,4,6,no\nb,fall,0,1,no\n"
    )
    harbatch.build(
        tmp_path / "keypoints", [tmp_path / "first.csv", tmp_path / "more.csv"], tmp_path / "set"
    )
    clips = harbatch.read_clips(tmp_path / "set")
    assert sorted(clips.start_s[clips.label == "fall"]) == [0, 2, 3, 6, 7]
    assert {4, 5, 10} <= set(clips.start_s[clips.label == "background"])
    assert len(set(clips.video_id[clips.label == "background"])) == 1


def test_a_correction_keeps_its_split_and_spares_other_people(tmp_path):
    extraction(tmp_path / "keypoints", {"/v.mp4": [person(), person(track=1, x=800, height=40)]})
    (tmp_path / "first.csv").write_text("video,label,subject,split\nv,fall,p,test\n")
    (tmp_path / "more.csv").write_text("video,label,track_id\nv,stand,1\n")
    labels = [tmp_path / "first.csv", tmp_path / "more.csv"]
    card = harbatch.build(tmp_path / "keypoints", labels, tmp_path / "set")
    assert card.by_class == {"fall": {"test": 4}, "stand": {"test": 4}}
