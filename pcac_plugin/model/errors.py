"""Errors about the content of a file or a cloud."""

from collections.abc import Iterator
from contextlib import contextmanager


class PcacError(Exception):
    """Base of every error about a file's content."""


class CorruptError(PcacError):
    """The file is damaged, cut short or not in the format that it claims."""


class UnsupportedError(PcacError):
    """The file is sound, but uses a version, coder, model or feature that this release lacks."""


class FrameChoiceError(PcacError, ValueError):
    """The file holds frames, and none was chosen."""


class LimitError(PcacError):
    """The input is past a stated limit."""


class DataLossError(PcacError):
    """The target cannot hold something that the cloud has, and dropping it was not asked for."""


@contextmanager
def naming(subject: object, unless: object = None) -> Iterator[None]:
    """Start the message of any PcacError with `subject`, such as a file's name, `unless` it starts with another."""
    try:
        yield
    except PcacError as error:
        if subject is not None and not str(error).startswith((f"{subject}: ", f"{unless}: ")):
            error.args = (f"{subject}: {error}",)
        raise
