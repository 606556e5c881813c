"""Puts a pack on a device. Runtimes are imported only when used: a GPU node needs no OpenVINO."""

from harbatch.pose import graph, rtmpose, yolox
from harbatch.pose.interfaces import Network, PoseModels
from harbatch.pose.packs import Pack


def load(
    pack: Pack, device: str, *, exact: bool, detect_size_px: int | None = None, threads: int = 1
) -> PoseModels:
    size_px = detect_size_px or pack.detect_size_px
    if pack.family == "blaze":
        return _blaze(pack, size_px, threads)
    detector_path, estimator_path = pack.fetch()
    detector, estimator = yolox.read_graph(detector_path), rtmpose.read_graph(estimator_path)
    networks: list[Network]
    if device == "cpu":
        from harbatch.pose.openvino_runtime import OpenVinoNetwork, has_bf16

        plans, precision = [[(detector, "f32")], [(estimator, "f32")]], "fp32"
        if not exact and pack.bf16_measured and has_bf16():
            parts = graph.split(estimator, rtmpose.second_stage(estimator))
            plans = [[(detector, "bf16")], list(zip(parts, ("bf16", "f32", "bf16"), strict=True))]
            precision = "bf16, with RTMPose's second stage in fp32"
        networks = [
            OpenVinoNetwork([(part.SerializeToString(), hint) for part, hint in plan], threads)
            for plan in plans
        ]
    else:
        from harbatch.pose.torch_runtime import TorchNetwork

        networks, precision = (
            [TorchNetwork(model, device) for model in (detector, estimator)],
            "fp32",
        )
    return PoseModels(yolox.Yolox(networks[0], size_px), rtmpose.RtmPose(networks[1]), precision)


def _blaze(pack: Pack, size_px: int, threads: int) -> PoseModels:
    import torch

    from harbatch.pose.blazepose import BlazePose
    from harbatch.pose.detr import Detr
    from harbatch.pose.openvino_runtime import OpenVinoNetwork

    torch.set_num_threads(threads)
    detector_path, estimator_path = pack.fetch()
    estimator = BlazePose(OpenVinoNetwork([(estimator_path, "f32")], threads))
    return PoseModels(Detr(detector_path, size_px), estimator, "fp32")
