"""`-` and named pipes as inputs and outputs. Every format needs to seek, so each passes through a temporary file."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import click

STANDARD = "-"  # standard input or standard output


def is_stream(name: str) -> bool:
    """Whether an argument is `-`, a named pipe or a device."""
    return is_standard_output(name) or (os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name))


def is_standard_output(name: str) -> bool:
    """Whether an output is this process's standard output, so that messages must go to standard error."""
    return name in (STANDARD, "/dev/stdout", "/dev/fd/1")


def reading(name: str) -> contextlib.AbstractContextManager[Any]:
    """The input that an argument names: the path or URL itself, or a file with all that came from a stream."""
    from pcac_plugin.api import streams

    if name not in (STANDARD, "/dev/stdin"):
        return streams.seekable(name)
    if sys.stdin.isatty():
        raise click.UsageError("- reads a cloud from standard input, which is a terminal here")
    return streams.spooled(sys.stdin.buffer, name)


@contextlib.contextmanager
def writing(name: str) -> Iterator[Any]:
    """The output that an argument names: the path itself, or a file that goes to the stream once it is whole."""
    from pcac_plugin.runtime import atomic

    if is_standard_output(name):
        with atomic.copying_to(sys.stdout.buffer) as file:
            yield file
        sys.stdout.buffer.flush()
    else:
        with atomic.replacing(name) if is_stream(name) else contextlib.nullcontext(name) as target:
            yield target


def refuse_terminal(name: str) -> None:
    """For an output that is not text."""
    if is_standard_output(name) and sys.stdout.isatty():
        raise click.UsageError("- writes binary data to standard output, which is a terminal here")
