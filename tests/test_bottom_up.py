"""The decoders, on maps that are drawn from known people."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from harbatch.pose import loading, openpose, posenet
from harbatch.skeleton import BODY_AND_FEET, COCO17, convert
from harbatch.stages.packs import open_pack
from harbatch.video.frame import Frame
from tests.support.outputs import STANDING

FEET = [(side * x, y) for x, y in ((0.14, 0.05), (0.2, 0.02), (0.04, 0.03)) for side in (1, -1)]


def people(count, seed):
    """(count, 23, 3), left to right."""
    body = np.vstack([STANDING * [1.5, 1], FEET]) * 420 + [140, 450]
    points = body + np.arange(count)[:, None, None] * [250, 0]
    points = points + np.random.default_rng(seed).uniform(-2, 2, points.shape)
    return np.dstack([points, np.ones(points.shape[:2])])


def in_order(poses):
    return poses[np.argsort(poses[:, 0, 0])]


def affinity_maps(truth, layout):
    cells = np.moveaxis(np.indices((64, 100))[::-1], 0, -1)
    maps, joints = np.zeros((64, 100, layout.channels), np.float32), len(layout.skeleton.joints)
    for points in (convert(truth, BODY_AND_FEET, layout.skeleton)[..., :2] + 0.5) / 8 - 0.5:
        bumps = np.exp(-np.square(cells[:, :, None] - points).sum(-1) / 2)
        maps[..., :joints] = np.maximum(maps[..., :joints], bumps)
        for n, (a, b) in enumerate(points[layout.limbs]):
            direction = (b - a) / np.linalg.norm(b - a)
            nearest = (
                a + ((cells - a) @ direction).clip(0, np.linalg.norm(b - a))[..., None] * direction
            )
            maps[
                np.linalg.norm(cells - nearest, axis=-1) < 1.5,
                joints + 1 + 2 * n : joints + 3 + 2 * n,
            ] = direction
    return maps


@settings(max_examples=12)
@given(st.sampled_from([openpose.COCO_18, openpose.BODY_25]), st.integers(0, 3), st.integers(0, 99))
def test_openpose_recovers_known_people(layout, count, seed):
    truth = people(count, seed)
    poses, scores = openpose.decode([affinity_maps(truth, layout)], (800, 512))
    joints = 23 if layout is openpose.BODY_25 else 17
    assert len(scores) == count
    assert np.allclose(in_order(poses)[:, :joints, :2], truth[:, :joints, :2], atol=0.01)
    assert not poses[:, joints:].any()


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(0, 99))
def test_posenet_recovers_known_people(count, seed):
    truth = convert(people(count, seed), BODY_AND_FEET, COCO17)[..., :2]
    cells = np.moveaxis(np.indices((33, 51))[::-1], 0, -1)[:, :, None] * 16.0
    distances = np.linalg.norm(
        cells[:, :, None] - truth, axis=-1
    )  # (rows, columns, people, joints)
    owner, edges = distances.argmin(2), np.array(posenet.EDGES).T

    def offsets(sources, targets):
        vectors = truth[owner[..., sources], targets] - cells
        return np.concatenate([vectors[..., 1], vectors[..., 0]], -1)

    heat, joints = np.where(distances.min(2) < 32, 5.0, -9.0), np.arange(17)
    outputs = [heat, offsets(joints, joints), offsets(*edges), offsets(*edges[::-1])]
    poses, scores = posenet.decode(outputs, (801, 513))
    assert np.allclose(in_order(poses)[:, :17, :2], truth, atol=0.01)
    assert scores.min() > 0.9
    assert not len(posenet.decode([heat - 20, *outputs[1:]], (801, 513))[0])


def test_a_channels_first_body_25_file_runs_as_a_pack(tmp_path):
    truth = people(2, 0)
    maps = affinity_maps(truth, openpose.BODY_25).transpose(2, 0, 1)[None]
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"]),
        helper.make_node("Max", ["mean", "maps"], ["y"]),
    ]
    fed, given = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", [1, 3, "h", "w"]), ("y", maps.shape))
    )
    graph = helper.make_graph(
        nodes, "stand-in", fed, given, [numpy_helper.from_array(maps, "maps")]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]),
        tmp_path / "OpenPose_b25.onnx",
    )
    models = loading.load(open_pack(str(tmp_path)), "cpu", exact=False, detect_size_px=800)
    frame = Frame.of(np.zeros((1024, 1600, 3), np.uint8))  # black is -0.5 to it
    (boxes,) = models.detect([frame])
    poses = models.estimate([frame] * 3, np.vstack([boxes[:, :4], [1400, 0, 1600, 300]]))
    assert in_order(poses[:2])[..., :2] == pytest.approx(2 * truth[..., :2], abs=0.1)
    assert not poses[2, :, 2].any()
