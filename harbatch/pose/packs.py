"""The named packs: which weights each has, and where their makers publish them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harbatch import downloads
from harbatch.downloads import Download, HubFile, Wheel
from harbatch.errors import UsageError


@dataclass(frozen=True)
class Pack:
    name: str
    summary: str
    family: Literal["rtm", "blaze"]
    detector: Download
    estimator: Download
    detect_size_px: int
    bf16_measured: bool = False

    @property
    def files(self) -> tuple[Download, Download]:
        return self.detector, self.estimator

    @property
    def runs_on_cuda(self) -> bool:
        return self.family == "rtm"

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
        elif self.family != "blaze":
            lines.append("Or use --models blaze, which package mirrors carry. It is less accurate.")
        return "\n".join(lines)


def _rtm(name: str, sha256: str) -> Download:
    revision = "cd4d7095f5cfc9cfc4f46289bee91ea4a1e1d9fd"
    origin = HubFile("Tau-J/RTMPose", revision, f"rtmposev1/onnx_sdk/{name}.zip")
    return Download(f"{name}.onnx", sha256, origin, "end2end.onnx")


_ALL = (
    Pack(
        "rtm-s",
        "YOLOX-tiny and RTMPose-s: the default",
        "rtm",
        _rtm(
            "yolox_tiny_8xb8-300e_humanart-6f3252f9",
            "ceb11c07298f95c50d7c5abeb906d03340c85f23aa79e3e66966e7fb6c307250",
        ),
        _rtm(
            "rtmpose-s_simcc-body7_pt-body7-halpe26_700e-256x192-7f134165_20230605",
            "85c5d669aa0b0c7969799ea9e0620d3b8c1d3c2b6878243e98a1ef8351457986",
        ),
        detect_size_px=416,
        bf16_measured=True,
    ),
    Pack(
        "rtm-m",
        "YOLOX-m and RTMPose-m: larger and slower",
        "rtm",
        _rtm(
            "yolox_m_8xb8-300e_humanart-c2c7a14a",
            "3dea6513388889f0fff4b77bf7a26013600321b9eb9ceb0e9a400a82572f5f23",
        ),
        _rtm(
            "rtmpose-m_simcc-body7_pt-body7-halpe26_700e-256x192-4d3e73dd_20230605",
            "26f3a19e61304a600dfb82d1001d41d24343b89fc70a33ffc84657e0b0bf2ecf",
        ),
        detect_size_px=640,
    ),
    Pack(
        "blaze",
        "DETR-R50 and BlazePose: much less accurate, CPU only, carried by package mirrors",
        "blaze",
        Download(
            "detr-resnet-50.safetensors",
            "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
            HubFile(
                "facebook/detr-resnet-50",
                "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
                "model.safetensors",
            ),
        ),
        Download(
            "pose_landmark_full.tflite",
            "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
            Wheel("mediapipe==0.10.21"),
            "pose_landmark/pose_landmark_full.tflite",
        ),
        detect_size_px=416,
    ),
)
PACKS = {pack.name: pack for pack in _ALL}


def named(name: str) -> Pack:
    if name not in PACKS:
        raise UsageError(f"There is no pack called {name!r}; expected {', '.join(PACKS)}.")
    return PACKS[name]
