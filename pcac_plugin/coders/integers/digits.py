"""Integers that have few significant digits, as those made from floats or from decimal text do."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

LIMIT = 1 << 60  # on the size of an integer on a grid, which leaves room for predictions in 64 bits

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
    np.rint(sizes, out=sizes)
    dropped *= 9 * 10 ** (count - 1)  # the number of such integers from one power of ten to the next
    sizes += dropped
    return np.copysign(sizes, values, out=sizes).astype(np.int64)


def from_ranks(ranks: np.ndarray, count: int) -> np.ndarray:
    """The integers with these ranks, as float64."""
    least, sizes = 10 ** (count - 1), np.abs(ranks, dtype=np.int64)
    dropped = sizes - least
    dropped //= 9 * least
    np.clip(dropped, 0, len(_POWERS_OF_TEN) - 1, out=dropped)
    values = _POWERS_OF_TEN.take(dropped)
    dropped *= 9 * least
    sizes -= dropped
    sizes *= np.sign(ranks)
    values *= sizes
    return values


def _digits_past(sizes: np.ndarray, count: int) -> np.ndarray:
    """How many decimal digits, beyond `count`, lie before the point of each float64 that has no sign."""
    digits, next_power = _decades(count)
    exponents = sizes.view(np.int64) >> 52
    return digits.take(exponents) + (sizes >= next_power.take(exponents))


@functools.cache
def _decades(count: int) -> tuple[np.ndarray, np.ndarray]:
    """By a float64's exponent: the digits beyond `count` of the least such float, and the size that has one more."""
    least = (np.arange(2048, dtype=np.int64) << 52).view(np.float64)
    digits = np.searchsorted(_POWERS_OF_TEN[count:], least, side="right")
    return digits, np.append(_POWERS_OF_TEN[count:], np.nan)[digits]
