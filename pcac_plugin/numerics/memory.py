"""Working arrays for kernels, placed where the processor and the system serve them fastest.

Vectors that straddle two cache lines load at half the speed. And the first touch of each small page stops the program
for the system, so a large array gets huge pages of its own.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_HUGE_PAGE = 2 << 20  # NumPy asks Linux for these in an allocation of two or more


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if size >= _HUGE_PAGE else _CACHE_LINE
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
