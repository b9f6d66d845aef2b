"""Where each field lies in a LAS point record, and how its stored numbers give its values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from laspy import PointFormat
from laspy.point.dims import COMPOSED_FIELDS

from pcac_plugin.formats import fields
from pcac_plugin.formats.job import exactly

STYLE = fields.NameStyle(r"[\x00-\x1f\ud800-\udfff]")
FORMATS = range(11)
FIRST_EXTENDED_FORMAT = 6
_BLOCK_POINTS = 1 << 14
_MAX_OFFSET_STEPS = 2.0**48  # beside a larger offset, a float64 cannot tell neighbouring steps apart for sure


class Slot(NamedTuple):
    """One field of a record."""

    name: str
    at: int
    dtype: np.dtype  # with a shape, for an array of extra bytes
    mask: int = 0  # of a bit field
    scaling: tuple[Any, Any] | None = None  # scale and offset
    descriptor: bytes = b""  # of extra bytes, unless they are undocumented

    @property
    def end(self) -> int:
        return self.at + self.dtype.itemsize

    @property
    def is_reversible(self) -> bool:
        """Whether a value always tells its stored number. Scaled, several wide or float numbers may give one value."""
        if self.scaling is None:
            return True
        scale, offset = self.scaling
        is_narrow = self.dtype.base.kind in "iu" and self.dtype.base.itemsize <= 4
        return is_narrow and bool((np.abs(offset) < np.abs(scale) * _MAX_OFFSET_STEPS).all())

    def numbers(self, records: np.ndarray) -> np.ndarray:
        """The stored numbers, from records of shape (N, bytes)."""
        return (self._view(records) & self.mask) >> self._shift() if self.mask else self._view(records)

    def values(self, records: np.ndarray) -> np.ndarray:
        return self._scaled(self.numbers(records))

    def remainders(self, records: np.ndarray) -> np.ndarray:
        """How many units in the last place each stored number lies from the one that its value suggests."""
        return _bits(self.numbers(records)) - _bits(self._nearest(self.values(records)))

    def put(self, records: np.ndarray, stored: np.ndarray) -> None:
        if self.mask:
            self._view(records)[...] |= stored << self._shift()
        else:
            self._view(records)[...] = stored

    def stored(self, values: np.ndarray, remainders: np.ndarray | None = None) -> np.ndarray | None:
        """The numbers to put for `values`, or None if the slot cannot hold them exactly."""
        if values.shape[1:] != self.dtype.shape:
            return None
        if self.scaling is None:
            stored = exactly(values, self.dtype.base)
            is_too_wide = stored is not None and self.mask and stored.max(initial=0) > self.mask >> self._shift()
            return None if is_too_wide else stored
        stored = self._nearest(values)
        if remainders is not None:
            former = (_bits(stored) + remainders.astype(_bits(stored).dtype)).view(stored.dtype)
            stored = np.where(self._gives(former, values), former, stored)
        return stored if self._gives(stored, values).all() else None

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return stored if self.scaling is None else stored.astype(np.float64) * self.scaling[0] + self.scaling[1]

    def _nearest(self, values: np.ndarray) -> np.ndarray:
        assert self.scaling is not None
        dtype = self.dtype.base
        with np.errstate(all="ignore"):
            numbers = (values.astype(np.float64, copy=False) - self.scaling[1]) / self.scaling[0]
            if dtype.kind != "f":  # a cast from past the type's range depends on the processor
                numbers = np.fmin(
                    np.fmax(np.rint(numbers), np.iinfo(dtype).min), np.nextafter(np.iinfo(dtype).max + 1.0, 0)
                )
            return numbers.astype(dtype)

    def _gives(self, stored: np.ndarray, values: np.ndarray) -> np.ndarray:
        scaled = self._scaled(stored)
        return (scaled == values) | (np.isnan(scaled) & np.isnan(values))

    def _view(self, records: np.ndarray) -> np.ndarray:
        stored = records[:, self.at : self.end].view(self.dtype.base)
        return stored if self.dtype.shape else stored[:, 0]

    def _shift(self) -> int:
        return (self.mask & -self.mask).bit_length() - 1


def blocks(count: int) -> Iterator[slice]:
    """Runs of points whose records stay in the cache while each field is handled."""
    return (slice(start, start + _BLOCK_POINTS) for start in range(0, count, _BLOCK_POINTS))


def standard_slots(point_format: int) -> list[Slot]:
    """X, Y and Z come first, then the rest under laspy's names."""
    slots = []
    for name, (dtype, at) in PointFormat(point_format).dtype().fields.items():
        bits = COMPOSED_FIELDS[point_format].get(name, [(name, 0)])
        slots += [Slot(field_name, at, dtype, mask) for field_name, mask in bits]
    return slots


def _bits(numbers: np.ndarray) -> np.ndarray:
    return numbers.view(f"<i{numbers.itemsize}")
