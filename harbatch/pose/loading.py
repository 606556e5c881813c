"""Puts a pack on a device. Runtimes are imported only when used: a GPU node needs no OpenVINO."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harbatch.errors import UsageError
from harbatch.pose import cutting, openpose, posenet, rtmpose, yolox
from harbatch.pose.bottom_up import BottomUp
from harbatch.pose.detection import BoxDetector
from harbatch.pose.estimation import CropEstimator, decode_movenet
from harbatch.pose.interfaces import Cut, Detector, Estimator, Network, PoseModels
from harbatch.pose.packs import Pack, Part


@dataclass
class OnCpu:
    threads: int
    exact: bool
    cut: Cut = cutting.cut
    precision: str = "fp32"

    def of_onnx(self, model: onnx.ModelProto, part: Part) -> Network:
        from harbatch.pose import openvino_runtime, quantising

        read = openvino_runtime.read(model.SerializeToString())
        ranges = quantising.ranges_file(part.files[0].sha256)
        if not self.exact and ranges.exists() and openvino_runtime.has_int8():
            read = quantising.quantise(read, np.load(ranges))
            self.precision = "int8, with some layers in fp32"
        return openvino_runtime.OpenVinoNetwork(read, self.threads)

    def of_module(self, module: Any, size: tuple[int, int]) -> Network:
        from harbatch.pose import openvino_runtime
        from harbatch.pose.topdown.stored import to_onnx

        read = openvino_runtime.read(to_onnx(module, size))
        return openvino_runtime.OpenVinoNetwork(read, self.threads)


@dataclass
class OnTorch:
    device: str
    exact: bool
    cut: Cut = field(init=False)
    precision: str = "fp32"

    def __post_init__(self) -> None:
        from harbatch.pose.device_cutting import DeviceCut

        self.cut = DeviceCut(self.device)

    def of_onnx(self, model: onnx.ModelProto, part: Part) -> Network:
        from harbatch.pose.onnx_function import OnnxFunction
        from harbatch.pose.torch_runtime import TorchNetwork

        if half := not self.exact and part.fp16_measured:
            self.precision = "fp16, with the heads in fp32"
        return TorchNetwork(OnnxFunction(model, self.device, half), self.device)

    def of_module(self, module: Any, size: tuple[int, int]) -> Network:
        from harbatch.pose.torch_runtime import TorchNetwork

        return TorchNetwork(module.to(self.device), self.device)


def load(
    pack: Pack, device: str, *, exact: bool, detect_size_px: int | None = None, threads: int = 1
) -> PoseModels:
    runtime = OnCpu(threads, exact) if device == "cpu" else OnTorch(device, exact)
    return load_on(runtime, pack, detect_size_px, threads)


def load_on(
    runtime: OnCpu | OnTorch, pack: Pack, detect_size_px: int | None = None, threads: int = 1
) -> PoseModels:
    pack.fetch()  # which says how to get what is missing
    size_px = detect_size_px or pack.detect_size_px
    if pack.detector is None:
        both = _bottom_up(pack.estimator, size_px, threads)
        return PoseModels(both.detect, both.estimate, "as stored")
    detect = _detector(pack.detector, runtime, size_px, threads)
    return PoseModels(detect, _estimator(pack.estimator, runtime, threads), runtime.precision)


def _detector(part: Part, runtime: OnCpu | OnTorch, size_px: int, threads: int) -> Detector:
    paths = part.fetch()
    if part.kind == "yolox":
        network = runtime.of_onnx(yolox.read_graph(paths[0]), part)
        return BoxDetector(network, runtime.cut, size_px, yolox.decode, yolox.MAX_OVERLAP)
    import torch

    from harbatch.pose.detr import Detr
    from harbatch.pose.topdown import stored, yolov3

    torch.set_num_threads(threads)
    if part.kind == "detr":
        return Detr(paths[0], size_px)
    module = stored.detector(part)
    network = runtime.of_module(module, (64, 64))
    return BoxDetector(
        network, runtime.cut, size_px, yolov3.Decoder(module.heads), yolov3.MAX_OVERLAP
    )


def _estimator(part: Part, runtime: OnCpu | OnTorch, threads: int) -> Estimator:
    (path,) = part.fetch()
    if part.kind == "rtmpose":
        network = runtime.of_onnx(rtmpose.with_peaks(rtmpose.read_graph(path)), part)
        return CropEstimator(network, runtime.cut, rtmpose.CROP_SIZE, rtmpose.decode)
    if part.kind == "pyramid":
        from harbatch.pose.topdown import stored

        module = stored.estimator(part)
        network = runtime.of_module(module, module.size)
        return CropEstimator(network, runtime.cut, module.size, lambda outputs: outputs[0])
    from harbatch.pose.blazepose import BlazePose
    from harbatch.pose.openvino_runtime import OpenVinoNetwork, fed_images, read

    model = read(path)
    if part.kind == "blazepose":
        return BlazePose(OpenVinoNetwork(model, threads))
    _expect(part, _last_sides(model) == [3], "MoveNet for one person, with 17 x 3 outputs")
    size = _size(model, path)
    return CropEstimator(
        OpenVinoNetwork(fed_images(model), threads), runtime.cut, size, decode_movenet
    )


def _bottom_up(part: Part, size_px: int, threads: int) -> BottomUp:
    from harbatch.pose.openvino_runtime import OpenVinoNetwork, fed_images, read

    (path,) = part.fetch()
    model = read(path)
    if part.kind == "posenet":
        shapes = ([17, 34, 64], [17, 34, 32, 32])
        _expect(part, _last_sides(model) in shapes, "PoseNet's heat maps and offsets, undecoded")
        network = OpenVinoNetwork(fed_images(model, mean=127.5, scale=127.5), threads)
        return BottomUp(network, posenet.decode, _size(model, path), None)
    _expect(
        part,
        len(model.inputs) == len(model.outputs) == 1,
        "one image in, and one stack of maps out",
    )
    if model.input().partial_shape[1] == 3:  # from Caffe, as its makers publish it
        model = fed_images(model, mean=128, scale=256, bgr=True, channels_first=True)
    else:  # from tf-pose-estimation, whose networks scale the picture themselves
        model = fed_images(model, bgr=True)
    _expect(
        part, _last_sides(model)[0] in openpose.LAYOUTS, "57 maps for COCO-18, or 78 for BODY_25"
    )
    return BottomUp(OpenVinoNetwork(model, threads), openpose.decode, (size_px, size_px), 16)


def _last_sides(model: Any) -> list[int]:
    return [list(output.partial_shape)[-1].get_min_length() for output in model.outputs]


def _size(model: Any, path: Path) -> tuple[int, int]:
    _, height, width, _ = (side.get_min_length() for side in model.input().partial_shape)
    if min(height, width) < 32:
        raise UsageError(
            f"{path} does not state its input's size; expected a TFLite file that does."
        )
    return width, height


def _expect(part: Part, holds: bool, expected: str) -> None:
    if not holds:
        raise UsageError(f"{part.files[0]} is another kind of network; expected {expected}.")
