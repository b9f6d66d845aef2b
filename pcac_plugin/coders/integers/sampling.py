"""Small, repeatable samples, from which encoders make their choices."""

from __future__ import annotations

import functools

import numpy as np


@functools.lru_cache(64)
def sample_indices(count: int, size: int) -> np.ndarray:
    """Up to `size` ascending numbers below `count`, at no regular interval. The array is shared: do not change it."""
    if count <= size:
        return np.arange(count)
    return (np.arange(size) * count + np.random.default_rng(0).integers(count, size=size)) // size


def sample_of(values: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` rows from all over an array."""
    return values[sample_indices(len(values), size)] if len(values) > size else values
