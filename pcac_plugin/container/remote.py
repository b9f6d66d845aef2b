"""A file behind a URL, read through fsspec in few requests, each tried again if it fails for a passing reason."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pcac_plugin.runtime import lazy

Result = TypeVar("Result")

_END_BYTES = 1 << 15  # fetched at once from each end, where the header and the index lie
_RETRY_SECONDS = (0.1, 0.3, 1.0, 3.0)  # the wait before each further try
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_PASSING_ERRORS = {"ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"}
_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class RemoteFile:
    """Reads by offset. From a server that cannot send ranges, the file is fetched once into a temporary one."""

    def __init__(self, url: str) -> None:
        self._url, self._lock = url, threading.Lock()
        self._ends: dict[int, bytes] = {}
        self._system, self._path = lazy.load("fsspec.core", extra="remote").url_to_fs(url)
        self._file = self._retrying(lambda: self._system.open(self._path, "rb", cache_type="none"))
        try:
            self.size_bytes = self._file.seek(0, os.SEEK_END) or self._file.tell()
        except (ValueError, OSError):  # the server tells no size
            self.size_bytes = self._download()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            for start in (0, max(self.size_bytes - _END_BYTES, 0)):
                if start <= offset and offset + size <= start + _END_BYTES:
                    if start not in self._ends:
                        self._ends[start] = self._fetch(start, min(_END_BYTES, self.size_bytes))
                    return self._ends[start][offset - start : offset - start + size]
            return self._fetch(offset, size)

    def close(self) -> None:
        self._file.close()

    def _fetch(self, offset: int, size: int) -> bytes:
        def request() -> bytes:
            self._file.seek(offset)
            return self._file.read(size)

        try:
            return self._retrying(request)
        except ValueError:  # how fsspec says that the server sends no ranges
            if self._file.closed:
                raise
            self._download()
            return request()

    def _download(self) -> int:
        """Returns the file's size."""
        with contextlib.ExitStack() as on_failure:
            copy = on_failure.enter_context(tempfile.TemporaryFile())

            def request() -> None:
                copy.truncate(copy.seek(0))
                with self._system.open(self._path, "rb", block_size=0) as stream:
                    shutil.copyfileobj(stream, copy, 1 << 20)

            self._retrying(request)
            on_failure.pop_all()
        self._file.close()
        self._file = copy
        return copy.tell()

    def _retrying(self, request: Callable[[], Result]) -> Result:
        """The request's result, or an OSError that names the URL and the cause."""
        waits = list(_RETRY_SECONDS)
        while True:
            try:
                return request()
            except Exception as error:
                causes = list(_causes(error))
                if waits and any(map(_is_passing, causes)):
                    time.sleep(waits.pop(0))
                elif isinstance(error, ValueError | ImportError) or (isinstance(error, OSError) and error.filename):
                    raise
                else:
                    raise self._failure(causes) from error

    def _failure(self, causes: list[Any]) -> OSError:
        """fsspec reports any failure to open as a missing file, so the first cause is the true one."""
        for cause in causes:
            if isinstance(status := getattr(cause, "status", None), int):
                answer = f"The server answered {status} {getattr(cause, 'message', '')}".strip()
                return OSError(_ERRNO_OF_STATUS.get(status, errno.EIO), answer, self._url)
        if isinstance(causes[-1], FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._url)
        return OSError(errno.EIO, f"Cannot be fetched: {str(causes[-1]) or type(causes[-1]).__name__}", self._url)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_passing(error: BaseException) -> bool:
    """Errors are known by name, since each protocol brings a library of its own."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return getattr(error, "status", None) in _PASSING_STATUSES or bool(names & _PASSING_ERRORS)
