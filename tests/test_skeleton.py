import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harbatch.skeleton import BODY25, COCO17, SKELETONS, convert


def test_body25_is_in_openposes_order():
    names = ("nose", "neck", "right_shoulder", "mid_hip", "left_ankle", "right_eye", "right_heel")
    assert BODY25.indices(*names) == [0, 1, 2, 8, 14, 15, 24]


def test_mirroring_swaps_sides_only():
    for skeleton in SKELETONS.values():
        mirrored = np.array(skeleton.mirrored)
        assert mirrored[mirrored].tolist() == list(range(len(skeleton.joints)))
        assert skeleton.joints[mirrored[skeleton.joints.index("left_wrist")]] == "right_wrist"


@given(st.integers(0, 1000), st.lists(st.integers(0, 16)))
def test_conversion_loses_nothing_and_invents_nothing(seed, absent):
    joints = np.random.default_rng(seed).uniform(0.1, 1, (2, 17, 3)).astype(np.float32)
    joints[:, absent] = 0
    wider = convert(joints, COCO17, BODY25)
    assert np.array_equal(convert(wider, BODY25, COCO17), joints)
    assert not wider[:, 19:].any()
    neck = 0 if {5, 6} & set(absent) else joints[:, 5:7, :2].mean(1)
    assert np.allclose(wider[:, 1, :2], neck)
