"""The two ways to predict a column: from earlier rows, and from a reference's residuals (spec/planes.md, "Columns").

All arithmetic wraps around in the column's own type, so every step can be undone exactly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

GAIN_BITS = 6  # a gain counts 64ths

_SHORT_LAG, _LONG_LAG = 4, 256  # up to the one it pays to sum phase by phase, and from the other line by line


def differences(values: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    """For each lag in turn, take from every value the one that many rows before it."""
    for lag in lags:
        result = np.empty(len(values), values.dtype)
        result[:lag] = values[:lag]
        np.subtract(values[lag:], values[:-lag], out=result[lag:])
        values = result
    return values


def sums(residuals: np.ndarray, lags: Sequence[int]) -> np.ndarray:
    """The inverse of `differences`, as a new array. No lag is longer than the column."""
    if not lags:
        return residuals.copy()
    for lag in lags:
        residuals = _running_sums(residuals, lag)
    return residuals


def _running_sums(residuals: np.ndarray, lag: int) -> np.ndarray:
    """NumPy accumulates five times as fast along contiguous values as across rows, so each lag has its best way."""
    if lag == 1:
        return np.add.accumulate(residuals, dtype=residuals.dtype)
    result = np.empty_like(residuals)
    if lag <= _SHORT_LAG:
        for first in range(lag):
            result[first::lag] = _running_sums(residuals[first::lag].copy(), 1)
        return result
    whole = len(residuals) // lag * lag
    lines, line_sums = residuals[:whole].reshape(-1, lag), result[:whole].reshape(-1, lag)
    if lag < _LONG_LAG:
        np.add.accumulate(lines, out=line_sums)
    else:
        above = np.zeros(lag, residuals.dtype)
        for line, line_sum in zip(lines, line_sums, strict=True):
            above = np.add(line, above, line_sum)
    result[whole:] = residuals[whole:] + result[whole - lag : len(result) - lag]
    return result


def scaled(residuals: np.ndarray, gains: np.ndarray, span: int) -> np.ndarray:
    """A reference's residuals in the gains' type, each `span` of them times its gain, rounded."""
    residuals = residuals.astype(gains.dtype, copy=False)
    result: np.ndarray = residuals * (gains[0] if len(gains) == 1 else gains.repeat(span)[: len(residuals)])
    result += 1 << GAIN_BITS - 1
    result >>= GAIN_BITS
    return result
