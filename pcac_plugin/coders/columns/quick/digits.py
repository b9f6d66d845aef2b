"""Numbers the integers that have few significant digits consecutively (spec/paces.md, "Indices").

Values are predicted as they are, but a residual is a difference of these indices, so no code is spent on the gaps.
"""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.columns.records import WorkingState, array
from pcac_plugin.coders.integers.digits import LIMIT, Digits
from pcac_plugin.numerics.jit import inline

_BANDS = 64
_NEVER = np.iinfo(np.int64).max


class Bands(WorkingState):
    """Band k holds the integers whose last k digits are zeros, because they are that much longer than the limit."""

    has_gaps = array(np.bool_)
    least_full = array(np.int64)  # the least number that has all the significant digits
    band_size = array(np.int64)  # how many integers each band after the first holds, of one sign
    last_index = array(np.int64)  # that of LIMIT
    starts = array(np.int64, _BANDS)
    units = array(np.int64, _BANDS)


@functools.cache
def bands_of(digits: Digits) -> Bands:
    bands, least = Bands.zeros(), digits.least
    units = [1] + [unit for band in range(1, _BANDS) if least * (unit := digits.radix**band) <= LIMIT]
    bands.has_gaps, bands.least_full, bands.band_size = (
        len(units) > 1,
        least,
        least * (digits.radix - 1) * (len(units) > 1),
    )
    bands.last_index = LIMIT // units[-1] + (len(units) - 1) * int(bands.band_size)
    bands.starts[:] = [0] + [least * unit for unit in units[1:]] + [_NEVER] * (_BANDS - len(units))
    bands.units[: len(units)] = units
    return bands


@inline
def index_of(bands: Bands, value: int) -> tuple[int, int]:
    """The index of a value, rounded towards zero if it lies in a gap, and the unit of its band."""
    size, band = abs(value), 0
    for leap in (32, 16, 8, 4, 2, 1):
        band += leap & -int(bands.starts[np.uint64(band + leap)] <= size)
    unit, sign = bands.units[np.uint64(band)], value >> 63
    index = np.int64(np.uint64(size) // np.uint64(unit)) + band * bands.band_size
    return (index ^ sign) - sign, unit


@inline
def value_at(bands: Bands, index: int) -> int:
    size, sign = min(abs(index), bands.last_index), index >> 63
    band = np.uint64(max(size - bands.least_full, 0)) // np.uint64(bands.band_size)
    return ((size - np.int64(band) * bands.band_size) * bands.units[band] ^ sign) - sign
