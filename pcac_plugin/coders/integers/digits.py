"""Integers that have few significant digits, as those made from floats or from decimal text do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LIMIT = 1 << 60  # on the size of an integer on a grid, which leaves room for predictions in 64 bits

_DIGITS_IN_INT32 = 8  # the ranks of all integers with up to so many digits fit
_POWERS_OF_TEN = (10 ** np.arange(19, dtype=np.int64)).astype(np.float64)


class Digits(NamedTuple):
    """How many significant digits the values have at most; 0 for no limit."""

    radix: int = 2
    count: int = 0  # type: ignore[assignment]

    @property
    def least(self) -> int:
        """The least number that has all the digits."""
        return int(self.radix ** (self.count - 1)) if self.count else LIMIT


def units_of(values: np.ndarray, digits: Digits) -> np.ndarray:
    """The spacing, at each value, of the integers that have so few significant digits."""
    if not digits.count:
        return np.ones(values.shape)
    if digits.radix == 2:
        return np.ldexp(1.0, np.maximum(np.frexp(values)[1] - digits.count, 0))
    return _POWERS_OF_TEN.take(_digits_past(np.abs(values), digits.count))


def to_ranks(values: np.ndarray, count: int) -> np.ndarray:
    """Number the integers that have `count` significant decimal digits from 0, and give the nearest to each float64."""
    sizes = np.abs(values)
    dropped = _digits_past(sizes, count)
    sizes /= _POWERS_OF_TEN.take(dropped)
    dtype = np.int32 if count <= _DIGITS_IN_INT32 else np.int64
    ranks: np.ndarray = dropped.astype(dtype)
    ranks *= 9 * 10 ** (count - 1)  # the number of such integers from one power of ten to the next
    ranks += np.rint(sizes, out=sizes).astype(dtype)
    ranks *= 1 - 2 * (values < 0).view(np.int8)
    return ranks


def from_ranks(ranks: np.ndarray, count: int) -> np.ndarray:
    """The integers with these ranks, as float64."""
    ranks = ranks if count <= _DIGITS_IN_INT32 else ranks.astype(np.int64, copy=False)
    least, sizes = 10 ** (count - 1), np.abs(ranks).view(f"u{ranks.itemsize}")
    dropped = (sizes - least) // (9 * least)
    dropped *= sizes >= least
    values = _POWERS_OF_TEN.take(dropped.view(ranks.dtype), mode="clip")
    dropped *= 9 * least
    sizes -= dropped
    values *= sizes.view(ranks.dtype) * np.sign(ranks)
    return values


def _digits_past(sizes: np.ndarray, count: int) -> np.ndarray:
    """How many decimal digits, beyond `count`, lie before the point of each float64 that has no sign."""
    powers = _POWERS_OF_TEN[count:]
    first, last = powers.searchsorted([sizes.min(initial=np.inf), sizes.max(initial=0)], "right").tolist()
    digits = np.full(sizes.shape, first, np.int8)
    for power in powers[first:last]:  # so few comparisons are quicker than a search or a logarithm
        digits += (sizes >= power).view(np.int8)
    return digits
