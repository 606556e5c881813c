"""From `--models` to a pack."""

from harbatch.pose import packs
from harbatch.pose.packs import Pack


def open_pack(name: str) -> Pack:
    return packs.named(name)
