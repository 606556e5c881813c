import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harbatch.action import clips, segments
from harbatch.stages.keypoints import covering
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


def test_segments_ignore_flicker_and_keep_real_changes():
    likely = np.array([0] * 40 + [1] * 3 + [0] * 40 + [1] * 40)
    assert segments.decode(np.eye(2)[likely] * 0.8 + 0.1, 30) == [(0, 83, 0), (83, 123, 1)]
