"""The two ways to predict a column: from earlier rows, and from a reference's residuals (spec/planes.md, "Columns").

All arithmetic wraps around in the column's own type, so every step can be undone exactly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

GAIN_BITS = 6  # a gain counts 64ths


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
        result, whole = np.empty_like(residuals), len(residuals) // lag * lag
        np.add.accumulate(residuals[:whole].reshape(-1, lag), out=result[:whole].reshape(-1, lag))
        if whole < len(result):
            result[whole:] = residuals[whole:] + result[whole - lag : len(result) - lag]
        residuals = result
    return residuals


def scaled(residuals: np.ndarray, gains: np.ndarray, span: int) -> np.ndarray:
    """A reference's residuals in the gains' type, each `span` of them times its gain, rounded."""
    residuals = residuals.astype(gains.dtype, copy=False)
    result: np.ndarray = residuals * (gains[0] if len(gains) == 1 else gains.repeat(span)[: len(residuals)])
    result += 1 << GAIN_BITS - 1
    result >>= GAIN_BITS
    return result
