"""An adaptive model of 32 symbols (spec/columns.md, "The mixer").

Each of four contexts picks a row of logits from its own table. The rows' sum gives the symbols' probabilities, and
the rows learn by gradient descent. A step prepares all its lanes before it codes any, so their work overlaps.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns.records import Record, array, per_lane
from pcac_plugin.coders.columns.vectors import count_up_to
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES, Vector, load16, store

SYMBOLS = 32  # two vectors
TABLES = 4
TABLE_ROWS = 1024

_LOGIT_LIMIT = 60.0
_SLOWING = np.float32(3 / 64)  # how fast a row's learning rate falls with each surprise
_LEAST_RATE = np.float32(1 / 64)
_RESERVED = 2 * np.arange(1, SYMBOLS + 1, dtype=np.float32)  # two counts a symbol, as rounding can take one away
_RESERVED[-1] = ONE  # the last symbol takes what is left
_UNRESERVED = np.float32(ONE - 2 * SYMBOLS - 1)
_ONE_HOT = np.eye(SYMBOLS, dtype=np.float32)
_UP_1, _UP_2, _UP_4, _UP_8 = (simd.picker(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4, 8))


class Mixer(Record):
    chosen = per_lane(np.int32, TABLES)  # each lane's row of each table, counted through all the tables
    probabilities = array(np.float32, LANES, SYMBOLS)
    sums = array(np.float32, LANES, SYMBOLS)  # running sums of odds, within each vector
    ends = array(np.int32, LANES, LANES + SYMBOLS)  # a vector of zeros, then the end of each symbol's interval
    rates = array(np.float32, TABLES * TABLE_ROWS)  # how fast each row still learns
    logits = array(np.float32, TABLES * TABLE_ROWS, SYMBOLS)


def new_mixer(first_rate: float) -> Mixer:
    mixer = Mixer.zeros()
    mixer.rates[:] = first_rate
    return mixer


@inline
def choose(mixer: Mixer, table: int, rows: Vector) -> None:
    """Pick a row of one table for each lane."""
    store(mixer.chosen, table, rows + table * TABLE_ROWS)


@inner
def prepare(mixer: Mixer, lane_count: int) -> None:
    """Turn the chosen rows into probabilities and intervals. Short loops let the processor overlap more lanes."""
    logits, odds, sums = mixer.logits, mixer.probabilities, mixer.sums
    for lane in range(lane_count):
        low = high = simd.fill16(0.0)
        for table in range(TABLES):
            row = np.uint64(mixer.chosen[table, lane])
            low, high = low + load16(logits, row), high + load16(logits, (row, LANES))
        store(odds, lane, _odds(low))
        store(odds, (lane, LANES), _odds(high))
    for half in range(2 * lane_count):
        store(sums, (0, half * LANES), _running_sums(load16(odds, (0, half * LANES))))
    for lane in range(lane_count):
        low_sum = sums[lane, LANES - 1]
        share = np.float32(1) / (low_sum + sums[lane, SYMBOLS - 1])
        for half in range(2):
            at = lane, half * LANES
            store(mixer.probabilities, at, load16(odds, at) * share)
            running = load16(sums, at) + low_sum if half else load16(sums, at)
            ends = simd.floor(running * (share * _UNRESERVED)) + load16(_RESERVED, half * LANES)
            store(mixer.ends, (lane, LANES + half * LANES), simd.minimum(ends, ONE))


@inline
def code_symbol(coder: RangeCoder, mixer: Mixer, lane: int, symbol: int) -> int:
    """Write or read a lane's symbol, and learn from it."""
    if not is_writing(coder):
        symbol = count_up_to(mixer.ends, (lane, LANES), peek(coder))
    at = np.uint64(LANES + symbol)
    code_interval(coder, int(mixer.ends[lane, at - np.uint64(1)]), int(mixer.ends[lane, at]))
    low = load16(_ONE_HOT, symbol) - load16(mixer.probabilities, lane)
    high = load16(_ONE_HOT, (symbol, LANES)) - load16(mixer.probabilities, (lane, LANES))
    slowing = (np.float32(1) - mixer.probabilities[lane, np.uint64(symbol)]) * _SLOWING
    for table in range(TABLES):
        row = np.uint64(mixer.chosen[table, lane])
        rate = mixer.rates[row]
        mixer.rates[row] = max(rate - rate * rate * slowing, _LEAST_RATE)
        store(mixer.logits, row, load16(mixer.logits, row) + low * rate)
        store(mixer.logits, (row, LANES), load16(mixer.logits, (row, LANES)) + high * rate)
    return symbol


@inline
def _odds(logits: Vector) -> Vector:
    return simd.rough_exp2(simd.minimum(simd.maximum(logits, -_LOGIT_LIMIT), _LOGIT_LIMIT))


@inline
def _running_sums(sums: Vector) -> Vector:
    zeros = sums * 0.0  # not a constant, for which the compiler would pick a slower shuffle
    sums = sums + _UP_1(simd.join(zeros, sums))
    sums = sums + _UP_2(simd.join(zeros, sums))
    sums = sums + _UP_4(simd.join(zeros, sums))
    return sums + _UP_8(simd.join(zeros, sums))
