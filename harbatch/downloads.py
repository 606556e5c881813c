"""Published files, fetched once, checked against their hash, and cached."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from harbatch.errors import UsageError

SHIPPED = Path(__file__).with_name("_shipped")  # exists in the copy that `submit` sends


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    path: str

    def __str__(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.path}"

    def download(self, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(
            hf_hub_download(
                self.repository, self.path, revision=self.revision, local_dir=folder, token=False
            )
        )


@dataclass(frozen=True)
class Wheel:
    """Fetched by pip, so through the user's own index settings, and never installed."""

    requirement: str

    def __str__(self) -> str:
        return f"the wheel {self.requirement}"

    def download(self, folder: Path) -> Path:
        # One fixed platform, since the wanted file is the same in all and not all have a wheel.
        options = "--no-deps --only-binary :all: --platform manylinux_2_28_x86_64"
        command = [sys.executable, "-m", "pip", "download", *options.split()]
        command += ["--python-version", "3.11", "--dest", str(folder), self.requirement]
        # pip's own messages can quote an index address with its password.
        subprocess.run(command, check=True, capture_output=True)
        return next(folder.glob("*.whl"))


@dataclass(frozen=True)
class OwnFile:
    """The user's. It is put in the cache as it is read, and reaches other nodes from there."""

    uri: str

    def __str__(self) -> str:
        return self.uri

    def download(self, folder: Path) -> Path:
        raise FileNotFoundError(self.uri)


@dataclass(frozen=True)
class Download:
    name: str
    sha256: str
    origin: HubFile | Wheel | OwnFile
    member: str | None = None  # the end of its path, where the origin is an archive

    @property
    def title(self) -> str:
        """Its name as the user knows it."""
        return Path(self.origin.uri).name if isinstance(self.origin, OwnFile) else self.name

    def __str__(self) -> str:
        return f"{self.member} in {self.origin}" if self.member else str(self.origin)


def cache_folder() -> Path:
    import platformdirs  # a bare GPU machine, with its weights at hand, need not have it

    return Path(os.environ.get("HARBATCH_CACHE") or platformdirs.user_cache_dir("harbatch"))


def own_folders() -> list[Path]:
    """Those that are searched before the cache."""
    given = os.environ.get("HARBATCH_MODELS")
    return [SHIPPED, Path(given).expanduser().absolute()] if given else [SHIPPED]


def find(file: Download) -> Path | None:
    """The file if it is at hand: in `HARBATCH_MODELS`, or else in the cache."""
    for folder in own_folders():
        path = folder / file.name
        if path.is_file():
            if (found := _sha256(path)) != file.sha256:
                raise UsageError(f"{path} has the SHA-256 {found}; expected {file.sha256}.")
            return path
    path = cache_folder() / file.name
    return path if path.is_file() and _sha256(path) == file.sha256 else None


def fetch(*files: Download) -> list[Path]:
    """Safe for many processes at once: one downloads while the others wait."""
    found = {file: path for file in files if (path := find(file))}
    if len(found) < len(files):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "download.lock"):
            missing = [file for file in files if not find(file)]
            for origin in dict.fromkeys(file.origin for file in missing):
                _download(origin, [file for file in missing if file.origin == origin])
    return [found.get(file) or cache_folder() / file.name for file in files]


def keep(file: Download, read: Callable[[], bytes]) -> None:
    """Puts a file that came some other way in the cache, unless it is at hand already."""
    if not find(file):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "download.lock"):
            if not find(file):
                (partial := cache_folder() / "arriving").write_bytes(read())
                partial.replace(cache_folder() / file.name)


def adopt(uri: str, data: bytes) -> Download:
    sha256 = hashlib.sha256(data).hexdigest()
    file = Download(sha256[:24] + Path(uri).suffix.lower(), sha256, OwnFile(uri))
    keep(file, lambda: data)
    return file


def _download(origin: HubFile | Wheel | OwnFile, files: list[Download]) -> None:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        try:
            downloaded = origin.download(Path(scratch))
            paths = [_unpacked(downloaded, file) for file in files]
        except Exception as error:  # each client has its own family of network errors
            raise UsageError(f"Could not download {origin} ({type(error).__name__}).") from error
        for file, path in zip(files, paths, strict=True):
            if (found := _sha256(path)) != file.sha256:
                raise UsageError(f"{file} has the SHA-256 {found}; expected {file.sha256}.")
            path.replace(cache_folder() / file.name)


def _unpacked(downloaded: Path, file: Download) -> Path:
    if file.member is None:
        return downloaded
    path = downloaded.with_name(file.name)
    with zipfile.ZipFile(downloaded) as archive:
        member = next(name for name in archive.namelist() if name.endswith(file.member))
        with archive.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
    return path


def _sha256(path: Path) -> str:
    found = path.stat()
    return _sha256_at(path, found.st_ino, found.st_size, found.st_ctime_ns)


@cache  # a run asks for its weights several times
def _sha256_at(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
