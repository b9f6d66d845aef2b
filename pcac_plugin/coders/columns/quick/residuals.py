"""Codes each lane's integer as a symbol and raw bits, given its prediction (spec/paces.md, "Read").

A residual's zigzag code is cut into bins of about the expected scale. The first symbols stand for one bin each
and the next for an octave of bins. One escapes to any residual, and the last says that the value is the first
neighbour's.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.frequencies import Frequencies
from pcac_plugin.coders.columns.quick.ans import AnsCoder, code_symbols, read_raw, write_raw
from pcac_plugin.coders.columns.quick.digits import Bands, index_of, value_at
from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.symbols import SYMBOLS
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, floor, load16, rough_log2, store, where_less

MATCH = SYMBOLS - 1
MAX_SHIFT = 44  # so that the last octave ends at 2^62
PRIOR = np.array([4.0] * 4 + [2.0] * 4 + [1.0] * 4 + [0.5] * 4 + [2.0, 1.0] + [0.125] * 13 + [1.0])  # usual counts

_ESCAPE, _ESCAPE_BITS = SYMBOLS - 2, 63
_SINGLE_BINS = 16
_OCTAVE_0 = 12  # symbol _OCTAVE_0 + k stands for the bins from 2^k, where those are not single


class QuickBins(WorkingState):
    raw_position = array(np.int64)  # in bits
    raw_pending = array(np.uint64)  # a writer's unfinished word
    center = per_lane(np.int64)  # the index of the prediction
    shift = per_lane(np.int32)  # a bin has 2^shift codes
    value = per_lane(np.int64)
    zigzag = per_lane(np.int64)
    bin = per_lane(np.int32)
    raw_bits = per_lane(np.int32)
    is_match = per_lane(np.int32)  # 1 where the value is the first neighbour's


@inline
def write_values(
    coder: AnsCoder, model: Frequencies, bins: QuickBins, bands: Bands, match: np.ndarray, start: int, active: int
) -> None:
    """Write `bins.value`. A match is taken wherever it saves at least two raw bits."""
    for lane in range(LANES):
        bins.is_match[lane] = bins.value[lane] == int(match[lane])
        bins.zigzag[lane] = bins.value[lane]
    for lane in range(active if bands.has_gaps else 0):
        bins.zigzag[lane] = index_of(bands, bins.value[lane])[0]
    for lane in range(LANES):
        residual = bins.zigzag[lane] - bins.center[lane]
        bins.zigzag[lane] = zigzag = residual << 1 ^ -int(residual < 0)
        bins.bin[lane] = min(np.int64(np.uint64(zigzag) >> np.uint64(bins.shift[lane])), 1 << _ESCAPE - _OCTAVE_0)
    its_bin = load16(bins.bin, 0)
    symbol = where_less(its_bin, _SINGLE_BINS, its_bin, floor(rough_log2(its_bin)) + _OCTAVE_0)
    symbol = where_less(1.0, load16(bins.is_match, 0) * _raw_bits(bins, symbol), MATCH, symbol)
    store(model.symbol, 0, symbol)
    store(bins.raw_bits, 0, _raw_bits(bins, symbol))
    for lane in range(LANES):
        bins.zigzag[lane] &= ~(-1 << bins.raw_bits[lane])
    position, pending = bins.raw_position, bins.raw_pending
    for lane in range(active):
        pending = write_raw(coder.raw, position, pending, int(bins.raw_bits[lane]), np.uint64(bins.zigzag[lane]))
        position += int(bins.raw_bits[lane])
    bins.raw_position, bins.raw_pending = position, pending
    code_symbols(coder, model, start, active)


@inline
def read_values(
    coder: AnsCoder, model: Frequencies, bins: QuickBins, bands: Bands, match: np.ndarray, start: int, active: int
) -> None:
    """Read into `bins.value`."""
    code_symbols(coder, model, start, active)
    store(bins.raw_bits, 0, _raw_bits(bins, load16(model.symbol, 0)))
    position = bins.raw_position
    for lane in range(active):
        bins.zigzag[lane] = np.int64(read_raw(coder.raw, position))
        position += int(bins.raw_bits[lane])
    bins.raw_position = position
    for lane in range(LANES):
        symbol, raw_bits = int(model.symbol[lane]), int(bins.raw_bits[lane])
        high_bits = symbol if symbol < _SINGLE_BINS else int(symbol < _ESCAPE)
        zigzag = high_bits << raw_bits | bins.zigzag[lane] & ~(-1 << raw_bits)
        residual = zigzag >> 1 ^ -(zigzag & 1)
        bins.value[lane] = min(max(bins.center[lane] + residual, -LIMIT), LIMIT)
    for lane in range(active if bands.has_gaps else 0):
        bins.value[lane] = value_at(bands, bins.value[lane])
    for lane in range(LANES):
        bins.value[lane] = int(match[lane]) if model.symbol[lane] == MATCH else bins.value[lane]


@inline
def _raw_bits(bins: QuickBins, symbol: Vector) -> Vector:
    """How many follow each lane's symbol."""
    binned = load16(bins.shift, 0) + where_less(symbol, _SINGLE_BINS, 0.0, symbol - _OCTAVE_0)
    return where_less(symbol, _ESCAPE, binned, where_less(symbol, MATCH, _ESCAPE_BITS, 0.0))
