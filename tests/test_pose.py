import numpy as np
import onnxruntime
import pytest

from harbatch.pose import boxes, detection, loading, nms, openvino_runtime, rtmpose
from harbatch.pose.onnx_function import OnnxFunction
from harbatch.pose.packs import PACKS
from harbatch.pose.torch_runtime import TorchNetwork
from tests.support import media, outputs


def on_torch(model):
    return TorchNetwork(OnnxFunction(model, "cpu"), "cpu")


def reference(path, feed):
    return onnxruntime.InferenceSession(path).run(None, {"input": feed.astype(np.float32)})


def test_torch_and_openvino_match_onnx_runtime_on_the_estimator(rtm, walk):
    path = rtm.fetch()[1]
    crops = np.stack([picture[:, 260:452] for picture in walk[:30:10]])
    normalised = (crops - rtmpose.IMAGENET_MEAN) / rtmpose.IMAGENET_DEVIATION
    expected = reference(path, normalised.transpose(0, 3, 1, 2))
    model = rtmpose.read_graph(path)
    on_openvino = openvino_runtime.read(model.SerializeToString())
    for network in (on_torch(model), openvino_runtime.OpenVinoNetwork(on_openvino, 1)):
        for found, wanted in zip(network(crops), expected, strict=True):
            assert np.abs(found - wanted).max() < 2e-3


def test_the_reshaped_detector_matches_the_published_graph(rtm, lab):
    path = rtm.fetch()[0]
    square = np.full((416, 416, 3), 114, np.uint8)
    square[:384, :216] = lab[20]
    (frame,) = media.as_frames([square])
    expected = reference(path, media.picture(frame)[None, ..., ::-1].transpose(0, 3, 1, 2))[0][0]
    expected = expected[expected[:, 4] > detection.MIN_SCORE].clip(0)
    assert len(expected) >= 2
    for runtime in (loading.OnTorch("cpu", exact=True), loading.OnCpu(1, exact=True)):
        detect = loading.load_on(runtime, rtm).detect
        for found in detect([frame, frame]):
            assert np.abs(found - expected).max() < 0.3


def test_default_precision_agrees_with_exact(rtm, models, walk):
    frames = media.as_frames(walk[::12])
    default = loading.load(rtm, "cpu", exact=False, detect_size_px=256)
    assert ("int8" in default.precision) == openvino_runtime.has_int8()
    exact_boxes, found = (np.array([d[0, :4] for d in m.detect(frames)]) for m in (models, default))
    assert np.diag(boxes.overlaps(exact_boxes, found)).min() > 0.85
    exact, poses = (m.estimate(frames, exact_boxes)[:, :17, :2] for m in (models, default))
    assert np.median(np.abs(poses - exact)) < 1


def test_blaze_finds_an_upright_person(walk):
    blaze = loading.load(PACKS["blaze"], "cpu", exact=False, threads=2)
    frames = media.as_frames(walk[12:13])
    (found,) = blaze.detect(frames)
    (pose,) = blaze.estimate(frames, found[:1, :4])
    assert 270 < boxes.centres(found[0])[0] < 330
    assert np.all(np.diff(pose[[0, 5, 11, 13, 15], 1]) > 10)  # nose, shoulder, hip, knee, ankle
    assert pose[:17, 2].mean() > 0.5


@pytest.mark.parametrize("height", [30, 900])
def test_nms_removes_duplicates_at_any_size_and_keeps_neighbours(height):
    points = (outputs.STANDING + np.array([0, 0.02, 0.2])[:, None, None] * [1, 0]) * height
    poses = np.dstack([points, np.ones((3, 17))])
    around = np.hstack([points.min(1), points.max(1)])
    assert nms.distinct(poses, around, np.array([0.5, 0.9, 0.7])) == [1, 2]
