from dataclasses import replace

import cv2
import numpy as np
import pytest

from harbatch.errors import VideoError
from harbatch.pose import boxes
from harbatch.skeleton import COCO17
from harbatch.tracking import spans, tracker
from harbatch.tracking.people import People
from tests.support import media


def track(models, pictures, fps=30, **settings):
    found = tracker.Tracker(models, COCO17, **settings).run(media.as_frames(pictures, fps))
    return People.joined([people for _, people in found])


def counting(models, calls):
    def detect(frames):
        calls.append(frames[0].index)
        return models.detect(frames)

    return replace(models, detect=detect)


def test_the_default_stays_close_to_exact_with_fewer_calls(models, lab):
    exact, quick = (track(models, lab[:50], 60, exact=exact) for exact in (True, False))
    assert not exact.interpolated.any()
    assert quick.interpolated.mean() > 0.3
    assert np.array_equal(quick.frame, exact.frame)
    assert np.array_equal(quick.track_id, exact.track_id)
    sure = (exact.keypoints[..., 2] > 0.5) & (quick.keypoints[..., 2] > 0)
    misses = np.linalg.norm(quick.keypoints[..., :2] - exact.keypoints[..., :2], axis=-1)
    assert np.percentile((misses / boxes.sides(exact.box).max(-1, keepdims=True))[sure], 95) < 0.05


def test_a_brief_movement_between_keyframes_is_kept(models, lab):
    pictures = [lab[0]] * 21
    pictures[2:4] = [lab[22]] * 2
    exact, quick = (track(models, pictures, exact=exact) for exact in (True, False))
    moved = np.abs(exact.keypoints[exact.frame == 2] - exact.keypoints[exact.frame == 0]).max()
    assert moved > 15
    assert (
        np.abs(quick.keypoints[quick.frame == 2] - exact.keypoints[exact.frame == 2])[
            ..., :2
        ].mean()
        < 2
    )


def test_an_empty_scene_gives_no_rows_and_little_work(models):
    calls = []
    assert len(track(counting(models, calls), [media.scene()] * 100)) == 0
    assert calls == [0, 60]


def test_entering_and_leaving_between_keyframes(models, walk):
    empty, there = media.scene(), media.scene((media.figure(walk), 200))
    people = track(models, [empty] * 13 + [there] * 14 + [empty] * 8)
    assert people.frame.tolist() == list(range(13, 27))


def test_identities_last_through_a_crossing(models, walk):
    figure = media.figure(walk)
    other = cv2.flip(figure, 1)[..., ::-1]
    people = track(
        models, [media.scene((figure, 480 - 15 * n), (other, 40 + 15 * n)) for n in range(30)], 10
    )
    travels = [
        boxes.centres(t.box)[-1, 0] - boxes.centres(t.box)[0, 0] for t in people.by_track().values()
    ]
    assert sorted(travels) == pytest.approx([-435, 435], abs=25)


def test_identity_lasts_behind_a_pillar(models, walk):
    pillar = np.full((240, 200, 3), 120, np.uint8)
    pictures = [media.scene((media.figure(walk), 500 - 14 * n), (pillar, 220)) for n in range(36)]
    people = track(models, pictures, 10)
    assert set(people.track_id) == {0}
    assert {0, 35} <= set(people.frame)
    assert 17 not in people.frame


def test_a_cut_ends_every_track(models, walk):
    people = track(models, walk[:8] + [255 - p[::-1] for p in walk[:1]] + walk[8:16] + walk[16:17])
    assert not set(people.track_id[people.frame < 8]) & set(people.track_id[people.frame > 8])


def test_cuts_are_not_lighting_or_pans(walk, lab):
    def cuts(pictures):
        found = spans.spans(media.as_frames(pictures), 1 / 3)
        return [span.frames[0].index for span in found if span.begins_shot]

    assert cuts(walk[:5] + [cv2.resize(picture, (512, 256)) for picture in lab[:5]]) == [0, 5]
    assert cuts(walk[:5] + [picture // 2 for picture in walk[5:10]]) == [0]
    assert cuts([np.roll(walk[0], n * n, 1) for n in range(25)]) == [0]


def test_someone_whom_the_detector_loses_is_followed_for_minutes(models, walk):
    def first_frame_only(frames):
        return models.detect(frames) if frames[0].index == 0 else [np.zeros((0, 5), np.float32)]

    figure = cv2.copyMakeBorder(media.figure(walk), 0, 0, 60, 60, cv2.BORDER_REPLICATE)
    turns = [cv2.getRotationMatrix2D((115, 115), min(80, 10 * n), 1) for n in range(120)]
    falling = [
        cv2.warpAffine(figure, m, (230, 230), borderMode=cv2.BORDER_REPLICATE) for m in turns
    ]
    people = track(
        replace(models, detect=first_frame_only), [media.scene((f, 200)) for f in falling], 1
    )
    assert people.frame.tolist() == list(range(120))
    assert set(people.track_id) == {0}
    width, height = boxes.sides(people.box[-1])
    assert width > height


def test_too_many_people_are_refused(models, lab, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_PEOPLE", 1)
    with pytest.raises(VideoError, match="too many people"):
        track(models, lab[:1])
