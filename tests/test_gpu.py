"""The GPU's path. Each test runs on the CPU as usual, and on CUDA with `pytest -m gpu`.

They need only torch, OpenCV, SciPy, onnx and the rtm-s weights. Without a device they fail.
"""

import numpy as np
import pytest
import torch

from harbatch.pose import cutting, loading
from harbatch.pose.device_cutting import DeviceCut
from harbatch.pose.packs import PACKS
from harbatch.pose.topdown import training, yolov3
from harbatch.pose.topdown.estimator import TopDown
from harbatch.pose.topdown.examples import Labelled
from harbatch.pose.torch_runtime import TorchNetwork
from harbatch.skeleton import COCO17
from harbatch.tracking.people import People
from harbatch.tracking.tracker import Tracker
from harbatch.video.frame import Frame
from tests.support import mannequins

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def rtm_s(device):
    if device == "cpu" and not PACKS["rtm-s"].is_at_hand():
        pytest.skip("needs the rtm-s weights")
    return PACKS["rtm-s"]


@pytest.mark.parametrize(
    "facts",
    [{}, {"orientation": ((0, 1), (-1, 0)), "colorspace": 1}, {"bits": 10}, {"transfer": 16}],
)
def test_crops_equal_the_hosts(device, facts):
    y, u, v = Frame.of(next(mannequins.pictures(1, (320, 180)))).planes
    planes = [y, u[::2, ::2], v[::2, ::2]]
    if "bits" in facts:
        planes = [plane.astype(np.uint16) * 4 for plane in planes]
    first, second = (Frame(0, 0, 400, 200, [p[::n] for p in planes], **facts) for n in (1, -1))
    regions = np.array([[60, 10, 180, 170], [-40, -30, 200, 290], [300.5, 90, 420, 250]])
    asked = ([first, second, first], regions, (48, 64), (64, 96), 114)
    difference = DeviceCut(device)(*asked).cpu().numpy() - cutting.cut(*asked).astype(int)
    assert np.abs(difference).mean() < 0.3
    assert np.abs(difference).max() < 8


def test_any_count_goes_through_few_batch_sizes_and_smaller_after_running_out_of_memory(device):
    sizes = set()

    def forward(images):
        if len(images) > 8:
            raise torch.OutOfMemoryError
        sizes.add(len(images))
        return [images.float().mean((1, 2))]

    network = TorchNetwork(forward, device)
    for count in (3, 45, 1, 7, 13):
        images = RANDOM.integers(0, 256, (count, 4, 4, 3), np.uint8)
        assert np.allclose(network(images)[0], images.mean((1, 2)))
    assert sizes == {1, 4, 8}
    with pytest.raises(torch.OutOfMemoryError):
        TorchNetwork(lambda images: forward(images.repeat(9, 1, 1, 1)), device)(images)


def test_trained_networks_give_the_cpus_answers(device):
    images = RANDOM.integers(0, 256, (3, 128, 96, 3), np.uint8)
    for module in (yolov3.untrained("resnet18").eval(), TopDown((96, 128), True).eval()):
        with torch.no_grad():
            expected = module(torch.from_numpy(images))[0].numpy()
        found = loading.OnTorch(device, exact=True).of_module(module, (96, 128))(images)[0]
        assert np.isclose(found, expected, atol=1e-3).mean() > 0.95


@pytest.mark.parametrize("exact", [True, False], ids=["fp32", "fp16"])
def test_tracks_are_those_of_fp32_on_the_host(device, rtm_s, exact):
    def track(runtime):
        frames = [
            Frame.of(p, n, n / 30) for n, p in enumerate(mannequins.pictures(count, (640, 360)))
        ]
        tracker = Tracker(loading.load_on(runtime, rtm_s, 256), COCO17, exact=True)
        return People.joined([people for _, people in tracker.run(frames)])

    count = 20 if device == "cuda" else 1  # most CPUs only emulate fp16
    (on_host := loading.OnTorch("cpu", exact=True)).cut = cutting.cut
    expected, found = track(on_host), track(loading.OnTorch(device, exact))
    assert sorted(found.track_id) == sorted(expected.track_id) == [0] * count + [1] * count
    expected, found = (p.keypoints[np.lexsort((p.box[:, 0], p.frame))] for p in (expected, found))
    assert np.isclose(found[..., :2], expected[..., :2], atol=1 if exact else 2).mean() > (
        0.99 if exact else 0.95
    )
    assert np.isclose(found[..., 2], expected[..., 2], atol=0.05).mean() > 0.95


def test_both_parts_of_a_pack_take_training_steps(device):
    frame, joints = (
        Frame.of(next(mannequins.pictures(1, (160, 90)))),
        RANDOM.uniform(20, 70, (1, 17, 3)),
    )
    joints[..., 2] = 1
    image = Labelled("", None, np.array([[20.0, 10, 70, 80]]), joints, np.zeros((0, 4)))
    course = training.Course([image], lambda _: frame, steps=2, batch=2, seed=0, threads=1)
    for loop in (
        training.DetectorLoop(yolov3.untrained("resnet18").to(device), course, 64),
        training.EstimatorLoop(TopDown((96, 128), True).to(device), course, True),
    ):
        before = [weight.clone() for weight in loop.model.parameters()]
        assert list(loop.train()) == [1, 2]
        assert sum(map(torch.equal, before, loop.model.parameters())) < len(before) / 10


@pytest.mark.gpu
def test_nvdec_gives_the_software_decoders_frames(tmp_path):
    pytest.importorskip("av")
    from tests.support import media

    path = media.write(tmp_path / "v.mp4", list(mannequins.pictures(40, (640, 360))))
    for found, expected in zip(media.read(path, "nvdec"), media.read(path), strict=True):
        assert found.on_device[0].is_cuda
        assert found.time_s == expected.time_s
        assert all(map(np.array_equal, found.planes, expected.planes))
