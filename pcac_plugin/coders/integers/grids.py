"""Floats as integers, exactly: a grid gives nearly all, and corrections and holes the rest (spec/fields.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.digits import LIMIT, Digits, from_ranks, to_ranks, units_of
from pcac_plugin.model.errors import CorruptError

_WHOLE_IN_FLOAT32 = 1 << 24  # it holds every integer up to here
_WORTH_A_TEST = 1 << 14  # values: for fewer, finding their range takes as long as it saves


class Grid(NamedTuple):
    """Integer k stands for `k * factor / divisor + offset`, worked out in float64, or for the float with ordinal k."""

    factor: float = 1.0
    divisor: float = 1.0
    offset: float = 0.0
    single: bool = False  # float64 values are widened float32
    ordinal: bool = False
    significant: int = 0  # if not 0, k counts only the integers with this many significant decimal digits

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
        if self._divides_in_float32(integers, dtype):
            return np.divide(values := integers.astype(np.float32), np.float32(self.divisor), out=values)
        values = from_ranks(integers, self.significant) if self.significant else integers.astype(np.float64)
        if self.factor != 1:
            values *= self.factor
        if self.divisor != 1:
            values /= self.divisor
        if self.offset or not self.factor / self.divisor:  # adding 0.0 changes nothing but an underflow to -0.0
            values += self.offset
        return values.astype(self.narrow(dtype), copy=False)

    def _divides_in_float32(self, integers: np.ndarray, dtype: np.dtype) -> bool:
        """Whether that gives the same bits, in half the time: a quotient of two float32 may be rounded twice."""
        return (
            integers.size >= _WORTH_A_TEST
            and (self.narrow(dtype), self.factor, self.offset, self.significant) == (np.float32, 1, 0, 0)
            and self.divisor % 1 == 0
            and max(self.divisor, -int(integers.min()), int(integers.max())) <= _WHOLE_IN_FLOAT32
        )

    def restore(self, integers: np.ndarray, corrections: np.ndarray | None, dtype: np.dtype) -> np.ndarray:
        values = self.floats(integers, dtype)
        if corrections is not None:
            rows = (corrections != 0).nonzero()[0]
            values[rows] = from_ordinals(ordinals(values.take(rows)) + corrections.take(rows), values.dtype)
        return values

    def corrections(self, values: np.ndarray, integers: np.ndarray, holes: np.ndarray | None) -> np.ndarray | None:
        """How many floats each value but the holes lies above its integer's, unless that is none for all."""
        if self.ordinal:
            return None
        near = self.floats(integers, values.dtype)
        exact, bits = values.astype(near.dtype, copy=False), f"i{near.itemsize}"
        differs = near.view(bits) != exact.view(bits)
        rows = (differs if holes is None else differs & ~holes).nonzero()[0]
        if not len(rows):
            return None
        corrections = np.zeros(len(values), np.int64)
        corrections[rows] = ordinals(exact.take(rows)) - ordinals(near.take(rows))
        return corrections


class Quantizer(NamedTuple):
    """A grid, and how an encoder rounds floats to it."""

    grid: Grid
    digits: Digits = Digits()

    def integers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The nearest integers, as int32 if they surely fit, and a mask of any values that have none."""
        grid = self.grid
        narrowed = values.astype(grid.narrow(values.dtype), copy=False)
        holes = ~(narrowed == values) if grid.single else None
        if grid.ordinal:
            return _flip(narrowed.view(f"i{narrowed.itemsize}")), holes if holes is not None and holes.any() else None
        scaled = narrowed.astype(np.float64)
        if grid.offset:
            scaled -= grid.offset
        if grid.divisor != grid.factor:
            scaled *= grid.divisor / grid.factor
        decimal = self.digits.radix == 10
        limit = 2.0**53 if decimal or grid.significant else LIMIT
        reach = max(-scaled.min(), scaled.max())
        if not reach <= limit or (holes is not None and holes.any()):
            holes = ~(np.abs(scaled) <= limit) | (False if holes is None else holes)
            np.copyto(scaled, 0, where=holes)
        else:
            holes = None
        if grid.significant:
            return to_ranks(scaled, grid.significant), holes
        if decimal:
            units = units_of(scaled, self.digits)
            return np.rint(scaled / units).astype(np.int64) * units.astype(np.int64), holes
        return np.rint(scaled, out=scaled).astype(np.int32 if reach < 2**30 else np.int64), holes

    def fits(self, values: np.ndarray) -> bool:
        """Whether nearly all the finite values are on the grid."""
        values = values[np.isfinite(values)]
        if not len(values):
            return True
        misses = np.count_nonzero(self.grid.floats(self.integers(values)[0], values.dtype) != values)
        return bool(misses <= len(values) // 50)

    def without_gaps(self) -> Quantizer:
        """The same floats as consecutive integers, for a coder that takes no account of significant digits."""
        if not self.digits.count:
            return self
        if self.digits.radix == 2:
            return Quantizer(Grid(single=self.grid.single, ordinal=True))
        return Quantizer(self.grid._replace(significant=self.digits.count))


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
    sign_bit = 8 * bits.itemsize - 1
    flipped: np.ndarray = bits >> sign_bit
    flipped &= (1 << sign_bit) - 1
    flipped ^= bits
    return flipped
