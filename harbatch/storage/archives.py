"""A folder, a zip file or a tar file, read alike. Nothing is ever unpacked onto a disk."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from harbatch.errors import UsageError
from harbatch.storage import files

MAX_MEMBER_BYTES = 2**31
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def members(uri: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """The address and content of each wanted file. In an archive, that is `ARCHIVE/MEMBER`."""
    try:
        for name, size, read in _listed(uri):
            if not files.name_of(name).startswith(".") and wanted(name):
                if size > MAX_MEMBER_BYTES:
                    raise UsageError(
                        f"{name} has {size:,} bytes; the limit is {MAX_MEMBER_BYTES:,}."
                    )
                yield name, read()
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise UsageError(f"{uri} is not a whole archive: {error}.") from None


def _listed(uri: str) -> Iterator[tuple[str, int, Callable[[], bytes]]]:
    """Each reader is valid until the next file is asked for."""
    entry = files.stat(uri)
    if entry and uri.lower().endswith(".zip"):
        with files.open_file(entry) as file, zipfile.ZipFile(file) as zipped:
            for info in zipped.infolist():
                yield files.join(uri, info.filename), info.file_size, partial(zipped.read, info)
    elif entry and uri.lower().endswith(_TARS):
        with files.open_file(entry) as file, tarfile.open(fileobj=file, mode="r|*") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield files.join(uri, member.name.removeprefix("./")), member.size, content.read
    else:
        for found in [entry] if entry else sorted(files.walk(uri)):
            yield found.uri, found.size, partial(files.read_bytes, found.uri)
