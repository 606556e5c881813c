"""What a listing says about a file."""

from typing import NamedTuple


class Entry(NamedTuple):
    uri: str
    size: int
    stamp: str  # changes when the content does
