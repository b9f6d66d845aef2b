"""A file that is written in place, at its end, by one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
import sys
import time

_SYNC_SECONDS = 1.0  # a kill loses nothing that was written; a power cut loses about this much
_LOCKED_BYTE = 2**43  # Windows' locks keep readers out, so the one that is locked lies far past the end


class AppendedFile:
    """Opens and locks `path`, and makes sure that it starts with `opening`, unless it has other content."""

    def __init__(self, path: str, opening: bytes, *, may_exist: bool, replace: bool) -> None:
        self._path, self._process, self._synced = path, os.getpid(), time.monotonic()
        with contextlib.ExitStack() as on_failure:
            self.file = on_failure.enter_context(_open_locked(path, may_exist))
            if replace and os.fstat(self.file.fileno()).st_size:
                self.file = on_failure.enter_context(self._replaced())
            self.file.seek(0)
            if opening.startswith(content := self.file.read(len(opening))) and content != opening:
                self.write_at(0, opening)
            on_failure.pop_all()

    def write_at(self, offset: int, data: bytes) -> None:
        """Make `data` the end of the file. After a failure, such as a full disk, the file ends at `offset`."""
        if os.getpid() != self._process:
            raise OSError(errno.EBUSY, "The file is being written by the process that opened it", self._path)
        try:
            if self.file.seek(0, os.SEEK_END) != offset:
                self.file.truncate(self.file.seek(offset))
            rest = memoryview(data)
            while rest:
                rest = rest[self.file.write(rest) :]
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                self._sync()
        except BaseException as error:
            with contextlib.suppress(OSError):
                self.file.truncate(offset)
            if isinstance(error, OSError):
                error.filename = self._path
            raise

    def close(self) -> None:
        with self.file:
            if os.getpid() == self._process:
                self._sync()
                _lock(self.file, held=False)  # a forked child that still has the file must not keep the lock

    def _sync(self) -> None:
        os.fsync(self.file.fileno())
        self._synced = time.monotonic()

    def _replaced(self) -> io.FileIO:
        """A new file under the old name, so that whoever is reading the old one can go on."""
        mode, target = stat.S_IMODE(os.fstat(self.file.fileno()).st_mode), os.path.realpath(self._path)
        with self.file:
            if sys.platform == "win32":  # which removes no open file
                self.file.close()
            os.unlink(target)
        return _open_locked(target, may_exist=False, mode=mode)


def _open_locked(path: str, may_exist: bool, mode: int = 0o666) -> io.FileIO:
    flags = os.O_RDWR | os.O_CREAT | (0 if may_exist else os.O_EXCL) | getattr(os, "O_BINARY", 0)
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(path, "r+", opener=lambda name, _: os.open(name, flags, mode)))
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.ESPIPE, "Frames can be written only to a regular file", path)
        try:
            _lock(file, held=True)
            is_ours = os.path.samestat(os.fstat(file.fileno()), os.stat(path))  # another may have replaced it
        except (BlockingIOError, PermissionError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise OSError(errno.EBUSY, "Another writer has the file open", path)
        on_failure.pop_all()
    return file


if sys.platform == "win32":
    import msvcrt

    def _lock(file: io.FileIO, held: bool) -> None:
        file.seek(_LOCKED_BYTE)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(file: io.FileIO, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)
