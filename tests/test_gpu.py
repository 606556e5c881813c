"""Run with `pytest -m gpu` on a machine with a CUDA device. Without one they fail, not skip."""

import numpy as np
import pytest

from harbatch.pose import loading, rtmpose, yolox
from harbatch.pose.packs import PACKS
from harbatch.pose.torch_runtime import TorchNetwork
from harbatch.skeleton import COCO17
from harbatch.tracking.people import People
from harbatch.tracking.tracker import Tracker
from tests.support import media

pytestmark = pytest.mark.gpu


def test_cuda_matches_the_cpu_on_both_networks():
    detector, estimator = PACKS["rtm-s"].fetch()
    images = np.random.default_rng(0).integers(0, 256, (5, 256, 192, 3), np.uint8)
    for model in (yolox.read_graph(detector), rtmpose.read_graph(estimator)):
        on_cpu, on_cuda = (TorchNetwork(model, device)(images) for device in ("cpu", "cuda"))
        for expected, found in zip(on_cpu, on_cuda, strict=True):
            assert np.abs(found - expected).max() < 1e-2


def test_cuda_gives_the_cpus_tracks(walk):
    def track(device):
        tracker = Tracker(loading.load(PACKS["rtm-s"], device, exact=True), COCO17, exact=True)
        return People.joined([people for _, people in tracker.run(media.as_frames(walk[:20]))])

    on_cpu, on_cuda = track("cpu"), track("cuda")
    assert np.array_equal(on_cpu.track_id, on_cuda.track_id)
    assert np.isclose(on_cpu.keypoints, on_cuda.keypoints, atol=1).mean() > 0.99
