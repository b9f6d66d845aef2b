"""Keeps the C library from giving freed memory back to the system between one array operation and the next."""

from __future__ import annotations

import numpy as np

_LARGE_BLOCK_BYTES = 24 << 20  # glibc adapts to blocks of up to 32 MiB


def keep_freed_memory() -> None:
    """Let the heap keep some tens of megabytes, so that temporary arrays are not paged in anew each time.

    glibc does so by itself once a large block has been freed, and until then page faults can double the time of
    whole-array code. So this frees one, which was never touched. With other allocators it does nothing.
    """
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
