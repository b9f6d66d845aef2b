"""Integers that have few significant digits, as those made from floats or from decimal text do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LIMIT = 1 << 60  # on the size of an integer on a grid, which leaves room for predictions in 64 bits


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
    powers = (10 ** np.arange(19)).astype(np.float64)
    return powers[np.searchsorted(powers[digits.count :], np.abs(values), side="right")]
