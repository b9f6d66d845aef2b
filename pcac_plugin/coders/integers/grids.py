"""Floats as integers, exactly: a grid gives nearly all, and corrections and holes the rest (spec/fields.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.digits import LIMIT, Digits, units_of
from pcac_plugin.model.errors import CorruptError


class Grid(NamedTuple):
    """Integer k stands for `k * factor / divisor + offset`, worked out in float64, or for the float with ordinal k."""

    factor: float = 1.0
    divisor: float = 1.0
    offset: float = 0.0
    single: bool = False  # float64 values are widened float32
    ordinal: bool = False

    def checked(self) -> Grid:
        """This grid, as read from a stream, if it is a legal one."""
        factor, divisor, offset = self[:3]
        if not (0 < factor < np.inf and 0 < divisor < np.inf and abs(offset) < np.inf):
            raise CorruptError(f"a grid of {factor} / {divisor} from {offset} is not finite and ascending")
        return self

    def narrow(self, dtype: np.dtype) -> np.dtype:
        return np.dtype(np.float32) if self.single else dtype

    def floats(self, integers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The values, in the narrow type, that the integers stand for."""
        if self.ordinal:
            return from_ordinals(integers, self.narrow(dtype))
        values = integers.astype(np.float64)
        if self.factor != 1:
            values *= self.factor
        if self.divisor != 1:
            values /= self.divisor
        if self.offset:
            values += self.offset
        return values.astype(self.narrow(dtype), copy=False)

    def restore(self, integers: np.ndarray, corrections: np.ndarray | None, dtype: np.dtype) -> np.ndarray:
        values = self.floats(integers, dtype)
        return values if corrections is None else from_ordinals(ordinals(values) + corrections, values.dtype)


class Quantizer(NamedTuple):
    """A grid, and how an encoder rounds floats to it."""

    grid: Grid
    digits: Digits = Digits()

    def integers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The nearest integers and, if there are any, a mask of the values that have none."""
        grid = self.grid
        narrowed = values.astype(grid.narrow(values.dtype), copy=False)
        holes = ~(narrowed == values) if grid.single else None
        if grid.ordinal:
            return ordinals(narrowed), holes if holes is not None and holes.any() else None
        scaled = narrowed.astype(np.float64)
        if grid.offset:
            scaled -= grid.offset
        if grid.divisor != grid.factor:
            scaled *= grid.divisor / grid.factor
        decimal = self.digits.radix == 10
        limit = 2.0**53 if decimal else LIMIT
        if not -limit <= scaled.min() <= scaled.max() <= limit or (holes is not None and holes.any()):
            holes = ~(np.abs(scaled) <= limit) | (False if holes is None else holes)
            scaled[holes] = 0
        else:
            holes = None
        if decimal:
            units = units_of(scaled, self.digits)
            return np.rint(scaled / units).astype(np.int64) * units.astype(np.int64), holes
        return np.rint(scaled, out=scaled).astype(np.int64), holes

    def fits(self, values: np.ndarray) -> bool:
        """Whether nearly all the finite values are on the grid."""
        values = values[np.isfinite(values)]
        if not len(values):
            return True
        misses = np.count_nonzero(self.grid.floats(self.integers(values)[0], values.dtype) != values)
        return bool(misses <= len(values) // 50)

    def corrections(self, values: np.ndarray, integers: np.ndarray) -> np.ndarray | None:
        """How many floats each value lies above its integer's, unless that is none for all."""
        near = self.grid.floats(integers, values.dtype)
        exact, bits = values.astype(near.dtype, copy=False), f"i{near.itemsize}"
        return None if np.array_equal(near.view(bits), exact.view(bits)) else ordinals(exact) - ordinals(near)


def step_grid(step: float) -> Grid:
    """The multiples of a step. Dividing gives the floats that decimal text would: 0.3, not 0.30000000000000004."""
    inverse = round(min(1 / step, 2.0**53))
    return Grid(divisor=float(inverse)) if inverse and 1 / inverse == step else Grid(factor=float(step))


def ordinals(values: np.ndarray) -> np.ndarray:
    """Int64 that count floats in ascending order: 0.0 is 0 and -0.0 is -1."""
    return _flip(values.view(f"i{values.itemsize}")).astype(np.int64, copy=False)


def from_ordinals(integers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return _flip(integers.astype(f"i{dtype.itemsize}", copy=False)).view(dtype)


def _flip(bits: np.ndarray) -> np.ndarray:
    return bits ^ (bits >> 8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max
