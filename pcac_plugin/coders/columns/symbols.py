"""The alphabet of 32 symbols, and their intervals in an entropy coder (spec/columns.md, "Intervals").

A model keeps rows of interval ends: a vector of zeros, and then where each symbol's share of the coder's range ends.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.vectors import count_up_to
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, load16, store

SYMBOLS = 2 * LANES
MAX_LABELS = SYMBOLS - 1  # in a table of labels; one more symbol stands for all other values
LEAN_LABELS = LANES  # at the lean pace, the mixer learns only of this many
ENDS_WIDTH = LANES + SYMBOLS

_RESERVED = 2 * np.arange(1, SYMBOLS + 1, dtype=np.float32)  # two counts a symbol, as rounding can take one away
_RESERVED[-1] = ONE  # the last symbol takes what is left
_UNRESERVED = np.float32(ONE - 2 * SYMBOLS - 1)
_UP_1, _UP_2, _UP_4, _UP_8 = (simd.picker(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4, 8))


@inline
def running_sums(odds: Vector) -> Vector:
    zeros = odds * 0.0  # not a constant, for which the compiler would pick a slower shuffle
    sums = odds + _UP_1(simd.join(zeros, odds))
    sums = sums + _UP_2(simd.join(zeros, sums))
    sums = sums + _UP_4(simd.join(zeros, sums))
    return sums + _UP_8(simd.join(zeros, sums))


@inline
def set_ends(ends: np.ndarray, row: int | np.uint64, low_sums: Vector, high_sums: Vector) -> np.float32:
    """Fill a row from the running sums of each half of the symbols' odds. Return 1 over the sum of all."""
    high_sums = high_sums + low_sums[LANES - 1]
    share = np.float32(1) / high_sums[LANES - 1]
    store(ends, (row, LANES), simd.floor(low_sums * (share * _UNRESERVED)) + load16(_RESERVED, 0))
    high_ends = simd.floor(high_sums * (share * _UNRESERVED)) + load16(_RESERVED, LANES)
    store(ends, (row, 2 * LANES), simd.minimum(high_ends, ONE))
    return share


@inline
def code_by_ends(coder: RangeCoder, ends: np.ndarray, symbol: int) -> int:
    """Write or read a symbol, given one row of ends."""
    if not is_writing(coder):
        symbol = count_up_to(ends, LANES, peek(coder))
    code_interval(coder, int(ends[np.uint64(LANES - 1 + symbol)]), int(ends[np.uint64(LANES + symbol)]))
    return symbol
