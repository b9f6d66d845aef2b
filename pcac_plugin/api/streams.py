"""Inputs that can be read only once, such as pipes, made into files that can be read again."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from pcac_plugin.container.source import is_local, name_of


def is_pipe(path: Any) -> bool:
    """Whether this is the path of a named pipe, a socket or a terminal."""
    try:
        mode = os.stat(path).st_mode if is_local(path) else 0
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISCHR(mode)


@contextlib.contextmanager
def seekable(file: Any) -> Iterator[Any]:
    """`file` itself, or a temporary copy if it is a named pipe or a file object that cannot seek."""
    if is_pipe(file):
        with open(file, "rb") as pipe, spooled(pipe, name_of(file)) as copy:
            yield copy
    elif hasattr(file, "seekable") and not file.seekable():
        with spooled(file, name_of(file)) as copy:
            yield copy
    else:
        yield file


def on_disk(file: Any) -> contextlib.AbstractContextManager[Any]:
    """A path or a seekable file as the other formats' libraries need it: with its bytes behind a descriptor."""
    if not hasattr(file, "read") or isinstance(file, io.FileIO):
        return contextlib.nullcontext(file)
    file.seek(0)
    return spooled(file, name_of(file))


@contextlib.contextmanager
def spooled(stream: BinaryIO, name: str | None) -> Iterator[BinaryIO]:
    """The rest of `stream` in a temporary file. Its `name` is the one given, for suffixes and error messages."""
    with tempfile.TemporaryFile() as temporary:
        shutil.copyfileobj(stream, temporary, 1 << 20)
        temporary.seek(0)
        with io.FileIO(temporary.fileno(), closefd=False) as copy:
            copy.name = name  # type: ignore[assignment]
            yield copy
