"""Huge pages that large working arrays take in turn, since fresh ones cost a tenth of lossy colour's time.

Pages that no array holds are lent back: the system takes them if it runs short, and else they stay ready. Linux alone
has both huge pages and such loans.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import sys
import threading
import weakref

import numpy as np

HUGE_PAGE = 2 << 20
_PAGES = 256  # enough for two chunks of a voxel frame


class PagePool:
    def __init__(self, pages: int) -> None:
        """Raises OSError where the system cannot do this."""
        self._memory = mmap.mmap(-1, (pages + 1) * HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._memory.madvise(mmap.MADV_FREE)
        self._start = -np.frombuffer(self._memory, np.uint8).ctypes.data % HUGE_PAGE
        self._is_taken, self._lock = bytearray(pages), threading.Lock()

    def take(self, size: int) -> np.ndarray | None:
        """Bytes that stay taken while they, or any view of them, are in use. None if there is no room."""
        count = -(-size // HUGE_PAGE)
        if not self._lock.acquire(blocking=False):  # never waits, as a forked child would for ever
            return None
        try:
            if (first := self._is_taken.find(bytes(count))) < 0:
                return None
            self._is_taken[first : first + count] = b"\1" * count
        finally:
            self._lock.release()
        taken = np.frombuffer(self._memory, np.uint8, size, self._start + first * HUGE_PAGE)
        weakref.finalize(taken, self._give_back, first, count).atexit = False
        return taken

    def _give_back(self, first: int, count: int) -> None:
        with contextlib.suppress(OSError):  # a program may have locked all its memory
            self._memory.madvise(mmap.MADV_FREE, self._start + first * HUGE_PAGE, count * HUGE_PAGE)
        self._is_taken[first : first + count] = bytes(count)


@functools.cache
def shared_pool() -> PagePool | None:
    with contextlib.suppress(OSError):
        return PagePool(_PAGES) if sys.platform == "linux" and hasattr(mmap, "MADV_FREE") else None
    return None
