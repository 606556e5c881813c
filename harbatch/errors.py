"""The errors that users see. Each is shown as its message alone, without a traceback."""


class HarbatchError(Exception):
    """The run broke. What it had finished is kept, and running it again continues."""

    exit_code = 1


class UsageError(HarbatchError):
    """Wrong settings or inputs, found before any work."""

    exit_code = 2


class StorageError(HarbatchError, OSError):
    """A disk or an object store refused a read or a write."""


class VideoError(HarbatchError):
    """One video cannot be processed because of what it holds; the others can."""
