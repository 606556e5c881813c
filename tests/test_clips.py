import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harbatch.action import clips, segments
from harbatch.stages.keypoints import covering
from harbatch.tracking.people import People
from harbatch.tracking.stitching import Stitcher
from tests.support.outputs import person


@given(st.integers(0, 50), st.integers(1, 200), st.integers(2, 40), st.integers(1, 50))
def test_tiles_stay_inside_and_only_the_last_is_padded(first, steps, size, stride):
    starts, lengths = clips.tile(first, first + steps, size, stride).T
    assert starts.tolist() == list(range(first, first + stride * len(starts), stride))
    assert (starts + lengths <= first + steps).all()
    assert (lengths[:-1] == size).all()
    assert (3 * lengths >= 2 * size).all()
    assert len(starts) or 3 * steps < 2 * size


def test_tails_follow_mpose2021():
    assert [clips.tile(0, n, 30, 30)[:, 1].tolist() for n in (19, 20, 49, 50)] == [
        [],
        [20],
        [30],
        [30, 20],
    ]


@given(st.integers(0, 50), st.integers(1, 200), st.integers(2, 40), st.integers(1, 40))
def test_windows_cover_a_stretch_without_leaving_it(first, steps, size, stride):
    starts = segments.window_starts(first, first + steps, size, stride)
    assert starts[0] == first
    assert starts[-1] + min(size, steps) == first + steps
    assert ((np.diff(starts) > 0) & (np.diff(starts) <= stride)).all()


def test_an_absent_joint_is_never_blended():
    joints = np.array([[[10, 10, 1], [4, 4, 1]], [[0, 0, 0], [8, 8, 1]]], np.float32)
    found = clips.resample(np.array([0.0, 1.0]), joints, np.arange(5), 0.25)
    assert found[:, 0, 0].tolist() == [10, 10, 10, 0, 0]
    assert found[:, 1, 0].tolist() == [4, 5, 6, 7, 8]


@given(st.lists(st.tuples(st.floats(-1, 5), st.floats(0, 3))), st.sets(st.integers(1, 239)))
def test_spans_get_their_rows_however_the_video_is_read(spans, cuts):
    people = person().joined([person(track=0), person(track=1)])
    people = people[np.argsort(people.frame, kind="stable")]
    edges, spans = [0, *sorted(cuts), 240], [(start, start + length) for start, length in spans]
    found = dict(covering((people[a:b] for a, b in itertools.pairwise(edges)), spans))
    for n, (start, end) in enumerate(spans):
        assert (
            found[n].frame.tolist()
            == people.frame[(start <= people.time_s) & (people.time_s < end)].tolist()
        )


def windows(likely, novelty=0.0):
    starts = np.arange(len(likely)) / 6
    chances = np.eye(2)[likely] * 0.8 + 0.1
    return segments.Windows(
        starts, starts + 1, chances, np.zeros(len(likely)) + novelty, np.ones(len(likely))
    )


def test_segments_ignore_flicker_and_change_between_windows():
    found = windows([0] * 8 + [1] + [0] * 8 + [1] * 8)
    found.probabilities[16] = [0.6, 0.4]
    first, second = segments.segments_of(found, np.zeros(2))
    assert (first.start_s, first.label, second.label, second.end_s) == (0, 0, 1, 5)
    assert first.end_s == second.start_s == pytest.approx(16.2 / 6 + 0.5)


def test_doubt_makes_a_segment_unknown_unless_it_is_brief():
    def labels(novelty=0.0, least=(0, 0)):
        return [
            s.label
            for s in segments.segments_of(windows([0] * 40 + [1] * 20, novelty), np.array(least))
        ]

    assert labels(np.isin(np.arange(60), range(38, 43)) * 2) == [0, 1]
    assert labels((np.arange(60) < 20) * 2) == [segments.UNKNOWN, 0, 1]
    brief = windows([0] * 7, (np.arange(7) > 0) * 9)
    assert segments.segments_of(brief, np.zeros(2))[-1].label == segments.UNKNOWN
    assert labels(least=(0, 0.95)) == [0, segments.UNKNOWN]


@given(st.lists(st.integers(0, 1), min_size=1, max_size=60), st.integers(0, 100))
def test_segments_tile_their_stretch(likely, seed):
    given = windows(likely, np.random.default_rng(seed).uniform(0, 1.5, len(likely)))
    found = segments.segments_of(given, np.full(2, 0.6))
    assert [s.start_s for s in found] + [given.end_s[-1]] == [0] + [s.end_s for s in found]
    assert all(s.start_s < s.end_s for s in found)
    assert all(a.label != b.label for a, b in itertools.pairwise(found))


def test_stitched_rows_keep_their_ids_and_order_when_a_range_numbers_people_anew():
    def both(start_s, end_s, ids):
        people = People.joined(
            [person("walk", 0, 4, track=n, x=x) for n, x in zip(ids, (100, 600), strict=True)]
        )
        people = people[(people.time_s >= start_s) & (people.time_s < end_s)]
        return people[np.lexsort((people.track_id, people.frame))]

    stitcher, later = Stitcher(), both(1, 4, (1, 0))
    later.frame[:] -= 60
    stitched = People.joined([stitcher.add(both(0, 2, (0, 1)), 60), stitcher.add(later, 60)])
    assert np.array_equal(stitched.track_id, both(0, 4, (0, 1)).track_id)
    assert np.array_equal(stitched.box, both(0, 4, (0, 1)).box)
