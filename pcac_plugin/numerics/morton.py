"""The Morton curve, which orders the cells of a grid so that near ones are mostly near in the order."""

from __future__ import annotations

import numpy as np

_TABLE_BITS = 14
_HALF_BITS = 10  # of a coordinate too wide for the table
_SPREAD = np.sum([(np.arange(1 << _TABLE_BITS) >> bit & 1) << 3 * bit for bit in range(_TABLE_BITS)], axis=0)


def morton_keys(cells: np.ndarray) -> np.ndarray:
    """The interleaved bits of (N, 3) integers from 0 to 2^21-1, those of the first axis highest."""
    if cells.max(initial=0) >> _TABLE_BITS:
        return morton_keys(cells >> _HALF_BITS) << 3 * _HALF_BITS | morton_keys(cells & (1 << _HALF_BITS) - 1)
    return _SPREAD[cells[:, 0]] << 2 | _SPREAD[cells[:, 1]] << 1 | _SPREAD[cells[:, 2]]
