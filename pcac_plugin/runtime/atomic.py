"""Writes that leave either the old file or a whole new one."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

FilePath = str | bytes | os.PathLike

_unfinished: set[str] = set()  # the temporary files of the writes in progress


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A seekable file that takes the place of `path` when the block ends without an error.

    A symbolic link is followed and a file's permissions are kept. A pipe or a device is written to, not replaced.
    """
    name = os.fsdecode(path)
    try:
        if os.path.exists(name) and not os.path.isfile(name):
            with open(name, "wb") as device, copying_to(device) as file:
                yield file
        else:
            with _replacing(os.path.realpath(name), name) as file:
                yield file
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = name
        raise


@contextlib.contextmanager
def copying_to(destination: BinaryIO) -> Iterator[BinaryIO]:
    """A seekable file whose content goes to `destination` when the block ends without an error."""
    with tempfile.SpooledTemporaryFile(max_size=1 << 26) as file:
        yield file  # type: ignore[misc]
        file.seek(0)
        shutil.copyfileobj(file, destination, 1 << 20)


def discard_unfinished() -> None:
    """Remove the temporary files of all threads, for a process that is about to end without unwinding them."""
    for temporary in tuple(_unfinished):
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def refuse_same_file(source: object, target: object) -> None:
    """Raise if two paths or open files are one file, through whatever links."""
    paths = [file if isinstance(file, FilePath) else getattr(file, "name", None) for file in (source, target)]
    existing = [path for path in paths if isinstance(path, FilePath) and os.path.exists(path)]
    if len(existing) == 2 and os.path.samefile(*existing):
        raise shutil.SameFileError(f"{os.fsdecode(existing[1])}: the output would replace the input")


@contextlib.contextmanager
def _replacing(target: str, name: str) -> Iterator[BinaryIO]:
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".pcac-{os.urandom(8).hex()}.tmp")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    _unfinished.add(temporary)
    try:
        with _create(temporary, name) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if isinstance(file.name, int):  # follow_symlinks takes effect only beside a descriptor
                os.link(f"/proc/self/fd/{file.name}", temporary, src_dir_fd=file.name, follow_symlinks=True)
        with contextlib.suppress(OSError):  # no old file, or a file system without modes
            os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    finally:
        _unfinished.discard(temporary)


def _create(temporary: str, name: str) -> BinaryIO:
    """On Linux the file has no name until it is whole, so that even a killed process leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # not every file system can
            return open(os.open(os.path.dirname(temporary), os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    try:
        return open(temporary, "x+b")
    except OSError as error:
        error.filename = name
        raise
