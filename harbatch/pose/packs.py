"""Packs, and the named ones: which weights each has, and where their makers publish them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harbatch import downloads
from harbatch.downloads import Download, HubFile, Wheel
from harbatch.errors import UsageError

DetectorKind = Literal["yolox", "detr", "darknet", "yolov3"]
EstimatorKind = Literal["rtmpose", "blazepose", "movenet", "pyramid", "openpose", "posenet"]
_ON_CUDA = ("yolox", "darknet", "yolov3", "rtmpose", "pyramid")


@dataclass(frozen=True)
class Part:
    kind: DetectorKind | EstimatorKind
    files: tuple[Download, ...]
    fp16_measured: bool = False

    def fetch(self) -> list[Path]:
        return downloads.fetch(*self.files)


@dataclass(frozen=True)
class Pack:
    name: str
    summary: str
    detector: Part | None  # None where the estimator finds everyone by itself
    estimator: Part
    detect_size_px: int

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.detector, self.estimator) if part]

    @property
    def files(self) -> list[Download]:
        return [file for part in self.parts for file in part.files]

    @property
    def runs_on_cuda(self) -> bool:
        return all(part.kind in _ON_CUDA for part in self.parts)

    def is_at_hand(self) -> bool:
        return all(downloads.find(file) for file in self.files)

    def fetch(self) -> list[Path]:
        try:
            return downloads.fetch(*self.files)
        except UsageError as error:
            raise UsageError(f"{error}\n{self._advice()}") from error

    def _advice(self) -> str:
        lines = [
            f"The pack {self.name} needs these files. Put them in {downloads.cache_folder()}, "
            "or in a folder that HARBATCH_MODELS names:",
            *(f"  {file.name}\n    which is {file}" for file in self.files),
        ]
        others = [pack for pack in PACKS.values() if pack is not self]
        if ready := [pack.name for pack in others if pack.is_at_hand()]:
            lines.append(f"Or use a pack that is already here: --models {' or '.join(ready)}.")
        elif self.name != "blaze":
            lines.append("Or use --models blaze, which package mirrors carry. It is less accurate.")
        return "\n".join(lines)


def _rtm(
    kind: DetectorKind | EstimatorKind, name: str, sha256: str, fp16_measured: bool = False
) -> Part:
    revision = "cd4d7095f5cfc9cfc4f46289bee91ea4a1e1d9fd"
    origin = HubFile("Tau-J/RTMPose", revision, f"rtmposev1/onnx_sdk/{name}.zip")
    return Part(kind, (Download(f"{name}.onnx", sha256, origin, "end2end.onnx"),), fp16_measured)


YOLOX_TINY = _rtm(
    "yolox",
    "yolox_tiny_8xb8-300e_humanart-6f3252f9",
    "ceb11c07298f95c50d7c5abeb906d03340c85f23aa79e3e66966e7fb6c307250",
    fp16_measured=True,
)
RTMPOSE_S = _rtm(
    "rtmpose",
    "rtmpose-s_simcc-body7_pt-body7-halpe26_700e-256x192-7f134165_20230605",
    "85c5d669aa0b0c7969799ea9e0620d3b8c1d3c2b6878243e98a1ef8351457986",
    fp16_measured=True,
)
_YOLOX_M = _rtm(
    "yolox",
    "yolox_m_8xb8-300e_humanart-c2c7a14a",
    "3dea6513388889f0fff4b77bf7a26013600321b9eb9ceb0e9a400a82572f5f23",
)
_RTMPOSE_M = _rtm(
    "rtmpose",
    "rtmpose-m_simcc-body7_pt-body7-halpe26_700e-256x192-4d3e73dd_20230605",
    "26f3a19e61304a600dfb82d1001d41d24343b89fc70a33ffc84657e0b0bf2ecf",
)
_DETR = Download(
    "detr-resnet-50.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    HubFile(
        "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "model.safetensors"
    ),
)
_BLAZEPOSE = Download(
    "pose_landmark_full.tflite",
    "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    Wheel("mediapipe==0.10.21"),
    "pose_landmark/pose_landmark_full.tflite",
)
IMAGENET_RESNET18 = Download(
    "resnet18.a1_in1k.safetensors",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    HubFile(
        "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", "model.safetensors"
    ),
)
_ALL = (
    Pack("rtm-s", "YOLOX-tiny and RTMPose-s: the default", YOLOX_TINY, RTMPOSE_S, 416),
    Pack("rtm-m", "YOLOX-m and RTMPose-m: larger and slower", _YOLOX_M, _RTMPOSE_M, 640),
    Pack(
        "blaze",
        "DETR-R50 and BlazePose: much less accurate, CPU only, carried by package mirrors",
        Part("detr", (_DETR,)),
        Part("blazepose", (_BLAZEPOSE,)),
        416,
    ),
)
PACKS = {pack.name: pack for pack in _ALL}
# Those whose weights the user brings, in a file whose name starts with the pack's.
BROUGHT: dict[EstimatorKind, str] = {
    "openpose": "OpenPose, for COCO-18 or BODY_25: bottom-up, CPU only",
    "posenet": "PoseNet: bottom-up, CPU only",
    "movenet": "YOLOX-tiny and MoveNet: CPU only",
}
NAMES = [*PACKS, *BROUGHT]
