"""An adaptive model of 32 symbols: each context adds a row of logits, and learns by gradient descent (spec/columns.md).

A step weighs up to 16 symbols before it codes any, so that the processor can overlap their work.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_interval, is_writing, peek
from pcac_plugin.numerics.gather import count_up_to
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES, Vector

SYMBOLS = 32
CONTEXTS = 4
ROWS = 1024  # for each context

_LOGIT_LIMIT = 60.0
_SLOWING, _LAST_RATE = np.float32(3 / 64), np.float32(1 / 64)
_RESERVED = 2 * np.arange(1, SYMBOLS + 1, dtype=np.float32)  # two each, as rounding can take one away
_RESERVED[-1] = ONE  # the last symbol takes what is left
_SHARED_WIDTH = np.float32(ONE - 2 * SYMBOLS - 1)
_ONE_HOT = np.eye(SYMBOLS, dtype=np.float32)
_UP_1, _UP_2, _UP_4, _UP_8 = (simd.picker(*range(LANES - by, 2 * LANES - by)) for by in (1, 2, 4, 8))


class Mixer(NamedTuple):
    logits: np.ndarray  # float32 (CONTEXTS * ROWS, SYMBOLS)
    rates: np.ndarray  # float32 (CONTEXTS * ROWS,): how fast each row still learns
    rows: np.ndarray  # int32 (CONTEXTS, LANES): the rows that each lane has chosen
    chances: np.ndarray  # float32 (LANES, SYMBOLS)
    sums: np.ndarray  # the same shape: running sums within each half
    ends: np.ndarray  # int32 (LANES, LANES + SYMBOLS): zeros, then the end of each symbol's interval


def new_mixer(first_rate: float) -> Mixer:
    return Mixer(
        simd.aligned_zeros((CONTEXTS * ROWS, SYMBOLS)),
        np.full(CONTEXTS * ROWS, first_rate, np.float32),
        simd.aligned_zeros((CONTEXTS, LANES), np.int32),
        simd.aligned_zeros((LANES, SYMBOLS)),
        simd.aligned_zeros((LANES, SYMBOLS)),
        simd.aligned_zeros((LANES, LANES + SYMBOLS), np.int32),
    )


@inline
def choose(mixer: Mixer, context: int, rows: Vector) -> None:
    simd.store(mixer.rows, context, rows + context * ROWS)


@inner
def weigh(mixer: Mixer, lanes: int) -> None:
    """Turn each lane's rows into chances and intervals. Short loops let the processor overlap more lanes."""
    logits, _, rows, chances, sums, ends = mixer
    for lane in range(lanes):
        low = high = simd.fill16(0.0)
        for context in range(CONTEXTS):
            row = np.uint64(rows[context, lane])
            low, high = low + simd.load16(logits, row), high + simd.load16(logits, (row, LANES))
        simd.store(chances, lane, _odds(low))
        simd.store(chances, (lane, LANES), _odds(high))
    for half in range(2 * lanes):
        simd.store(sums, (0, half * LANES), _running_sums(simd.load16(chances, (0, half * LANES))))
    for lane in range(lanes):
        below = sums[lane, LANES - 1]
        share = np.float32(1) / (below + sums[lane, SYMBOLS - 1])
        for half in range(2):
            at, running = (lane, half * LANES), simd.load16(sums, (lane, half * LANES))
            simd.store(chances, at, simd.load16(chances, at) * share)
            cut = simd.floor((running + below if half else running) * (share * _SHARED_WIDTH))
            simd.store(
                ends, (lane, LANES + half * LANES), simd.minimum(cut + simd.load16(_RESERVED, half * LANES), ONE)
            )


@inline
def code_symbol(coder: RangeCoder, mixer: Mixer, lane: int, symbol: int) -> int:
    """Code a lane's symbol, and learn from it."""
    ends = mixer.ends
    if not is_writing(coder):
        symbol = count_up_to(ends, (lane, LANES), peek(coder))
    at = np.uint64(LANES + symbol)
    code_interval(coder, int(ends[lane, at - np.uint64(1)]), int(ends[lane, at]))
    low = simd.load16(_ONE_HOT, symbol) - simd.load16(mixer.chances, lane)
    high = simd.load16(_ONE_HOT, (symbol, LANES)) - simd.load16(mixer.chances, (lane, LANES))
    slowing = (np.float32(1) - mixer.chances[lane, np.uint64(symbol)]) * _SLOWING
    for context in range(CONTEXTS):
        row = np.uint64(mixer.rows[context, lane])
        rate = mixer.rates[row]
        mixer.rates[row] = max(rate - rate * rate * slowing, _LAST_RATE)
        step = simd.fill16(rate)
        simd.store(mixer.logits, row, simd.load16(mixer.logits, row) + low * step)
        simd.store(mixer.logits, (row, LANES), simd.load16(mixer.logits, (row, LANES)) + high * step)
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
