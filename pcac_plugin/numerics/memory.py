"""Working arrays for kernels, placed where the processor and the system serve them fastest.

Vectors that straddle two cache lines load at half the speed. And the first touch of each small page stops the program
for the system, so a large array gets huge pages of its own.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from pcac_plugin.numerics.page_pool import HUGE_PAGE, shared_pool

_CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= HUGE_PAGE and (pool := shared_pool()) and (pooled := pool.take(size)) is not None:
        return pooled.view(dtype).reshape(shape)
    unit = HUGE_PAGE if size >= HUGE_PAGE else _CACHE_LINE  # NumPy asks Linux for huge pages from two up
    raw = np.empty(-(-size // unit) * unit + unit, np.uint8)  # what lies outside the array is never touched
    start = -raw.__array_interface__["data"][0] % unit
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    zeros = aligned_empty(shape, dtype)
    zeros.reshape(-1).view(np.uint8).fill(0)
    return zeros


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_empty(array.shape, array.dtype)
    copy[:] = array
    return copy
