"""An adaptive model of 32 symbols: each context adds a row of logits, and learns by gradient descent (spec/columns.md).

A step weighs up to 16 symbols before it codes any, so that the processor can overlap their work.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.compute import simd
from pcac_plugin.compute.jit import inline, inner
from pcac_plugin.compute.simd import LANES, Vector
from pcac_plugin.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek

SYMBOLS = 32
CONTEXTS = 5
ROWS = 1024  # for each context

_LOGIT_LIMIT = 60.0
P = np.zeros(32)  # TUNE
P[:18] = 0.1, 0.01, 0.2, 0.4, 1 / 32, 0.875, 0.4, 4, 4, 16, 0.99, 0.3, 5, 7, 0, 0, 0, 4
_ONE_HOT = np.eye(SYMBOLS, dtype=np.float32)
_UP_1, _UP_2, _UP_4, _UP_8 = (simd.picker(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4, 8))


class Mixer(NamedTuple):
    logits: np.ndarray  # float32 (CONTEXTS * ROWS, SYMBOLS)
    rates: np.ndarray  # float64 (CONTEXTS * ROWS,): how fast each row still learns
    rows: np.ndarray  # uint32 (LANES, CONTEXTS): the rows that each lane has chosen
    chances: np.ndarray  # float32 (LANES, SYMBOLS)
    ends: np.ndarray  # int32 (LANES, LANES + SYMBOLS): zeros, then the end of each symbol's interval
    tune: np.ndarray


def new_mixer(first_rate: float) -> Mixer:
    return Mixer(
        simd.aligned_zeros((CONTEXTS * ROWS, SYMBOLS)),
        np.full(CONTEXTS * ROWS, first_rate),
        np.zeros((LANES, CONTEXTS), np.uint32),
        simd.aligned_zeros((LANES, SYMBOLS)),
        simd.aligned_zeros((LANES, LANES + SYMBOLS), np.int32),
        P,
    )


@inline
def choose(mixer: Mixer, lane: int, context: int, row: int) -> None:
    mixer.rows[lane, context] = context * ROWS + row


@inner
def weigh(mixer: Mixer, lanes: int) -> None:
    """Turn each lane's rows into chances and intervals."""
    for lane in range(lanes):
        low = high = simd.fill16(0.0)
        for context in range(CONTEXTS):
            row = mixer.rows[lane, context]
            low, high = low + simd.load16(mixer.logits, row), high + simd.load16(mixer.logits, (row, LANES))
        low, high = _odds(low), _odds(high)
        share = np.float32(1) / simd.total(low + high)
        low, high = low * share, high * share
        simd.store(mixer.chances, lane, low)
        simd.store(mixer.chances, (lane, LANES), high)
        low = _running_widths(low)
        simd.store(mixer.ends, (lane, LANES), low)
        simd.store(mixer.ends, (lane, 2 * LANES), _running_widths(high) + low[LANES - 1])


@inline
def code_symbol(coder: RangeCoder, mixer: Mixer, lane: int, symbol: int) -> int:
    """Code a lane's symbol, and learn from it."""
    ends = mixer.ends
    if not is_writing(coder):
        point, symbol = peek(coder), 0
        for half in (16, 8, 4, 2, 1):
            symbol += half * (ends[lane, np.uint64(LANES - 1 + symbol + half)] <= point)
    at = np.uint64(LANES + symbol)
    code_interval(coder, np.int64(ends[lane, at - np.uint64(1)]), np.int64(ends[lane, at]))
    low = simd.load16(_ONE_HOT, symbol) - simd.load16(mixer.chances, lane)
    high = simd.load16(_ONE_HOT, (symbol, LANES)) - simd.load16(mixer.chances, (lane, LANES))
    slowing = (1 - np.float64(mixer.chances[lane, np.uint64(symbol)])) * mixer.tune[0]
    last = mixer.tune[1]
    for context in range(CONTEXTS):
        row = mixer.rows[lane, context]
        rate = mixer.rates[row]
        mixer.rates[row] = rate - (rate - last) * rate * slowing
        step = simd.fill16(rate)
        simd.store(mixer.logits, row, simd.load16(mixer.logits, row) + low * step)
        simd.store(mixer.logits, (row, LANES), simd.load16(mixer.logits, (row, LANES)) + high * step)
    return symbol


@inline
def _odds(logits: Vector) -> Vector:
    return simd.rough_exp2(simd.minimum(simd.maximum(logits, -_LOGIT_LIMIT), _LOGIT_LIMIT))


@inline
def _running_widths(chances: Vector) -> Vector:
    """Running sums of the intervals' widths, which are whole numbers from 1 and so add exactly."""
    sums, zeros = simd.floor(chances * float(ONE - SYMBOLS - 1)) + 1.0, simd.fill16(0.0)
    sums = sums + _UP_1(simd.join(zeros, sums))
    sums = sums + _UP_2(simd.join(zeros, sums))
    sums = sums + _UP_4(simd.join(zeros, sums))
    return sums + _UP_8(simd.join(zeros, sums))
