"""Checks what a run needs, by trying each thing, and says how to mend what fails."""

import io
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import av
import numpy as np

from harbatch.cluster import pool
from harbatch.cluster.events import Worker, describe
from harbatch.errors import HarbatchError, UsageError
from harbatch.pose import loading
from harbatch.settings import Compute, DoctorSettings
from harbatch.stages import packs
from harbatch.storage import files
from harbatch.storage.folder import Folder
from harbatch.video.frame import Frame
from harbatch.video.opening import check_decoder, open_video

_CODECS = {"H.264": "h264", "HEVC": "hevc", "VP9": "vp9", "AV1": "libdav1d", "MPEG-4": "mpeg4"}
_REINSTALL = "Reinstall it: pip install --force-reinstall"


@dataclass(frozen=True)
class Finding:
    topic: str
    is_fine: bool
    words: str


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]

    @property
    def exit_code(self) -> int:
        return int(not all(finding.is_fine for finding in self.findings))

    def __str__(self) -> str:
        return "\n".join(
            f"{'ok' if f.is_fine else 'FAILED':8}{f.topic:10}" + f.words.replace("\n", f"\n{'':18}")
            for f in self.findings
        )


def doctor(settings: DoctorSettings) -> Diagnosis:
    # Each with the advice for an error that brings none of its own.
    checks: dict[str, tuple[Callable[[], str], str]] = {
        "devices": (_devices, f"{_REINSTALL} torch"),
        "decoders": (_decoders, f"{_REINSTALL} av"),
        "weights": (partial(_weights, settings.models), f"{_REINSTALL} openvino"),
        "storage": (partial(_storage, settings.out), "Check the folder's permissions."),
        "cluster": (partial(_cluster, settings.address), "Meanwhile, --workers 0 needs no Ray."),
    }
    findings = []
    for topic, (check, advice) in checks.items():
        try:
            findings.append(Finding(topic, True, check()))
        except HarbatchError as error:
            findings.append(Finding(topic, False, str(error)))
        except Exception as error:
            findings.append(Finding(topic, False, f"{type(error).__name__}: {error}\n{advice}"))
    return Diagnosis(findings)


def _devices() -> str:
    import torch

    words = f"{pool.cores()} CPU cores"
    if pool.local_gpus():
        torch.ones(1, device="cuda").sum().item()
        return ", ".join([words, *map(torch.cuda.get_device_name, range(pool.local_gpus()))])
    if (
        shutil.which("nvidia-smi")
        and b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    ):
        raise UsageError(
            f"There is an NVIDIA GPU, but torch {torch.__version__} cannot use it. Unset "
            "CUDA_VISIBLE_DEVICES, or install the CUDA build of torch that suits the driver."
        )
    return f"{words}, and no GPU"


def _decoders() -> str:
    if lacking := [name for name, codec in _CODECS.items() if codec not in av.codecs_available]:
        raise UsageError(f"PyAV cannot decode {', '.join(lacking)}. {_REINSTALL} av")
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("h264", rate=25, width=64, height=64)
        picture = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")
        container.mux([*stream.encode(picture), *stream.encode()])  # type: ignore[attr-defined]
    with open_video(file) as reader:
        next(reader.frames())
    try:
        check_decoder("decord")
    except UsageError:
        return f"PyAV {av.__version__}: {', '.join(_CODECS)}. decord is not installed."
    return f"PyAV {av.__version__}: {', '.join(_CODECS)}. decord is installed too."


def _weights(name: str) -> str:
    pack = packs.open_pack(name)
    device = "cuda" if pack.runs_on_cuda and pool.local_gpus() else "cpu"
    models = loading.load(pack, device, exact=False)
    frame = Frame(0, 0.0, 320, 240, [np.full((240, 320), 128, np.uint8)] * 3)
    models.detect([frame])
    models.estimate([frame], np.array([frame.bounds], np.float32))
    return f"{pack.name} runs on {device} in {models.precision}"


def _storage(out: str | None) -> str:
    folder = Folder(out or ".")
    folder.check_writable()
    if not files.is_s3(folder.uri):
        return f"{folder.uri} can be written. To check S3, give --out s3://BUCKET/FOLDER."
    folder.list("_work")
    with folder.claimed():
        return f"{folder.uri} can be listed, read and written, with conditional writes"


def _cluster(address: str | None) -> str:
    if address and address.startswith(("http://", "https://")):
        from harbatch.cluster.jobs import Jobs
        from harbatch.job.submitting import requirements

        facts = Jobs(address).survey(requirements(), [])
        more = f"; `submit` will install {len(facts['lacking'])} packages" * bool(facts["lacking"])
        return f"takes jobs, with Ray {facts['ray']} and Python {facts['python']}{more}"
    with pool.open_pool(Compute(address=address), can_use_gpu=True) as opened:
        for problem in opened.finish(_make_worker, [0]):
            raise UsageError(f"A worker cannot run: {problem}. Install harbatch on every node.")
        where = "the cluster" if address else "a private local Ray"
        return f"{where} has room for {opened.size} workers on {opened.device}"


def _make_worker(device: str, _threads: int) -> Worker:
    def work(_task: object) -> Iterator[str]:
        try:
            import torch

            torch.ones(1, device=device)
        except Exception as error:
            yield describe(error)

    return work
