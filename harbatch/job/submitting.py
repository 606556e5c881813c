"""Packs a job with this very harbatch, and hands it to a cluster that need have only Ray."""

import importlib.metadata
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from harbatch import downloads
from harbatch.cluster.jobs import Jobs
from harbatch.errors import UsageError
from harbatch.formats.labels import read_labels
from harbatch.job import loading, probing
from harbatch.pose.packs import NAMES
from harbatch.progress import log
from harbatch.settings import SubmitSettings
from harbatch.stages import packs
from harbatch.storage import files
from harbatch.version import VERSION

MAX_LABEL_BYTES = 30 * 2**20
MAX_WEIGHT_BYTES = 60 * 2**20  # with the labels, under the 100 MB that Ray's server accepts
_PACKAGE = Path(__file__).parents[1]


def submit(settings: SubmitSettings) -> str:
    """Returns the job's id once the cluster has it."""
    stages = loading.load(settings.job)
    jobs = Jobs(settings.address)
    with tempfile.TemporaryDirectory() as name:
        # All within the package: Ray unpacks a working folder anew under a running job's feet.
        package = Path(name, "harbatch")
        shutil.copytree(_PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
        (bundle := package / downloads.SHIPPED.name).mkdir()
        shipped = _ship_labels(stages, bundle)
        (bundle / "job.yaml").write_text(yaml.safe_dump(_portable(stages, shipped)), "utf-8")

        facts = jobs.survey(requirements(), _local_paths(stages, shipped))
        for path in facts["unseen"]:
            raise UsageError(
                f"The cluster cannot see the local path {path}. Use s3://, or a folder that "
                "every node mounts at the same place."
            )
        environment: dict[str, Any] = {
            "py_modules": [str(package)],
            "env_vars": {"PYTHONUNBUFFERED": "1"},
        }
        _ship_weights(stages, bundle)
        if settings.install == "yes" or (settings.install == "auto" and facts["lacking"]):
            log.info(
                "Each node will install harbatch's dependencies. Ray allows its head 15 minutes."
            )
            environment["pip"] = [
                f"ray[default,train]=={facts['ray']}" if line.startswith("ray") else line
                for line in requirements()
            ]
            environment["config"] = {"setup_timeout_seconds": 3600}
        about = {"harbatch": VERSION, "job": files.name_of(files.resolve(settings.job))}
        return jobs.submit("python -P -m harbatch.cli.shipped", environment, about)


def requirements() -> list[str]:
    return [
        line for line in importlib.metadata.requires("harbatch") or [] if "extra ==" not in line
    ]


def _ship_labels(stages: probing.Stages, bundle: Path) -> dict[str, str]:
    """Each local label file's place in the bundle. Larger ones must be visible to the cluster."""
    shipped: dict[str, str] = {}
    room = MAX_LABEL_BYTES
    for _, key, place in probing.inputs(stages):
        entry = files.stat(place) if key == "labels" and not files.is_s3(place) else None
        if entry and entry.size <= room:
            read_labels(place)
            room -= entry.size
            shipped[place] = f"labels/{len(shipped)}/{files.name_of(place)}"
            (bundle / shipped[place]).parent.mkdir(parents=True)
            shutil.copyfile(place, bundle / shipped[place])
    return shipped


def _ship_weights(stages: probing.Stages, folder: Path) -> None:
    """For a cluster without internet. If they cannot be had here, its head node fetches them."""
    names = {getattr(settings, "models", "") for settings in stages.values()}
    for _, key, place in probing.inputs(stages):
        with suppress(UsageError, OSError):  # only the cluster may be able to read it
            names.add(probing.made_with(key, place).get("models", ""))
    try:
        wanted = [f for name in names & set(NAMES) for f in packs.open_pack(name).files]
        paths = dict(zip(downloads.fetch(*wanted), wanted, strict=True))
    except UsageError:
        return
    if sum(path.stat().st_size for path in paths) > MAX_WEIGHT_BYTES:
        return
    for path, file in paths.items():
        shutil.copyfile(path, folder / file.title)


def _portable(stages: probing.Stages, shipped: dict[str, str]) -> dict[str, Any]:
    """The job file again, with whole paths, and the cluster's own address left to it."""
    job: dict[str, Any] = {"out": files.parent(next(iter(stages.values())).out)}
    for name, settings in stages.items():
        job[name] = settings.model_dump(exclude_unset=True, exclude={"out", "address"})
        for key in job[name].keys() & {"labels"}:
            job[name][key] = [shipped.get(files.resolve(p), p) for p in job[name][key]]
    return job


def _local_paths(stages: probing.Stages, shipped: dict[str, str]) -> list[str]:
    """Those that must exist on the cluster. For `out`, as much of it as exists here."""
    paths = [probing.stem(place) for *_, place in probing.inputs(stages) if place not in shipped]
    paths += [s.models for s in stages.values() if os.path.isabs(getattr(s, "models", "") or "")]
    if not files.is_s3(out := next(iter(stages.values())).out):
        paths.append(str(next(folder for folder in Path(out).parents if folder.exists())))
    return [path for path in paths if not files.is_s3(path)]
