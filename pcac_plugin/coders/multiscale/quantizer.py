"""Trellis-coded quantisation of residuals, and the entropy code of its indices. The unit is the step Q.

Two quantisers interleave: one has the even multiples of SPACING, the other the odd ones and zero. The parities of
the earlier indices pick one of eight states, and the state picks the quantiser.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import (
    ONE,
    RangeCoder,
    code_bits,
    code_interval,
    is_writing,
    peek,
)
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import join, load8, minimum, picker, store, where_less

SPACING = 0.625
STATES = 8
TABLES, TABLES_PER_OCTAVE, LOWEST_OCTAVE = 90, 6, -6  # one table for each predicted scale
SYMBOLS = 24  # the last one escapes
_FIRST_SHIFTED = 44  # from this table on, each octave sends one more low bit of the magnitude uncoded

_NEXT_STATE = ((0, 2), (5, 7), (1, 3), (6, 4), (2, 0), (4, 6), (3, 1), (7, 5))  # [state][parity]
_FROM = tuple(tuple([row[parity] for row in _NEXT_STATE].index(to) for to in range(STATES)) for parity in (0, 1))
_NEXT_PACKED = sum(
    _NEXT_STATE[state][parity] << 3 * (2 * state + parity) for state in range(STATES) for parity in (0, 1)
)
_FROM_PACKED = sum(_FROM[parity][to] << 3 * (2 * to + parity) for to in range(STATES) for parity in (0, 1))
_after_even, _after_odd = picker(*_FROM[0]), picker(*_FROM[1])
_even_steps = picker(*(2 * (state & 1) for state in _FROM[0]))
_odd_steps = picker(*(2 * (state & 1) + 1 for state in _FROM[1]))


def code_lengths(tables: np.ndarray) -> np.ndarray:
    """Bits for each symbol of cumulative tables (..., SYMBOLS + 1), with its sign."""
    return (np.log2(ONE / np.diff(tables)) + (np.arange(SYMBOLS) > 0)).astype(np.float32)


@inline
def shift_of(table: int) -> int:
    return max(table - _FIRST_SHIFTED + TABLES_PER_OCTAVE, 0) // TABLES_PER_OCTAVE


@inline
def symbol_of(table: int, magnitude: int) -> int:
    return min(magnitude >> shift_of(table), SYMBOLS - 1)


@inline
def next_state(state: int, magnitude: int) -> int:
    return (_NEXT_PACKED >> 3 * (2 * state + (magnitude & 1))) & 7


@inline
def value_of(state: int, index: int) -> np.float32:
    return np.float32(2 * index - (state & 1) * (int(index > 0) - int(index < 0))) * np.float32(SPACING)


@inner
def search(
    wanted: np.ndarray,
    tables: np.ndarray,
    count: int,
    state: int,
    lengths: np.ndarray,
    bit_cost: float,
    paths: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Viterbi search for the `indices` that minimise squared error plus `bit_cost` for each bit."""
    for other in range(STATES):
        paths[0, other] = 0 if other == state else 1e9
    cost, price = load8(paths, 0), np.float32(bit_cost / SPACING**2)
    for i in range(count):
        size, table = min(abs(wanted[i]) * np.float32(1 / SPACING), np.float32(2**26)), tables[i]
        even0, odd0 = _candidates(size, 0, table, lengths, price, paths, i)
        even1, odd1 = _candidates(size, 1, table, lengths, price, paths, i)
        steps = join(even0, odd0, even1, odd1)
        steps = steps - min(even0, odd0)  # keeps the costs small, and so precise
        even, odd = _after_even(cost) + _even_steps(steps), _after_odd(cost) + _odd_steps(steps)
        cost = minimum(odd, even)
        store(paths, i, where_less(odd, even, 1, 0))
    for other in range(STATES):
        state = other if cost[other] < cost[state] else state
    for i in range(count - 1, -1, -1):
        parity = int(paths[i, state])
        state = (_FROM_PACKED >> 3 * (2 * state + parity)) & 7
        magnitude = int(paths[i, STATES + 2 * (state & 1) + parity])
        indices[i] = -magnitude if wanted[i] < 0 else magnitude


@inline
def _candidates(
    size: np.float32, odd: int, table: int, lengths: np.ndarray, price: np.float32, paths: np.ndarray, i: int
) -> tuple[np.float32, np.float32]:
    """The cost of one quantiser's best even and best odd magnitude, which go into `paths`."""
    below = int(size + np.float32(odd)) >> 1
    even_magnitude, odd_magnitude = (below + 1) & ~1, below | 1
    even_error, odd_error = size - np.float32(2 * even_magnitude - odd), size - np.float32(2 * odd_magnitude - odd)
    zero = size * size + price * lengths[odd, table, 0]
    even = even_error * even_error + price * lengths[odd, table, symbol_of(table, even_magnitude)]
    paths[i, STATES + 2 * odd] = even_magnitude if even < zero else 0
    paths[i, STATES + 2 * odd + 1] = odd_magnitude
    odd_cost = odd_error * odd_error + price * lengths[odd, table, symbol_of(table, odd_magnitude)]
    return min(even, zero), odd_cost


@inline
def code_index(coder: RangeCoder, tables: np.ndarray, state: int, table: int, index: int) -> int:
    """Write or read one index under tables[quantiser, table]."""
    shift, magnitude, odd = shift_of(table), abs(index), state & 1
    symbol = symbol_of(table, magnitude)
    if not is_writing(coder):
        point, symbol = peek(coder), 0
        while tables[odd, table, symbol + 1] <= point:
            symbol += 1
    code_interval(coder, int(tables[odd, table, symbol]), int(tables[odd, table, symbol + 1]))
    if symbol == 0 and shift == 0:
        return 0
    if symbol == SYMBOLS - 1:
        excess, width = (magnitude >> shift) - symbol + 1, 0
        while width < 24 and code_bits(coder, 1, int(excess >> width > 1)):
            width += 1
        symbol += (1 << width) + code_bits(coder, width, excess) - 1
    magnitude = (symbol << shift) + (code_bits(coder, shift, magnitude) if shift else 0)
    return -magnitude if magnitude and code_bits(coder, 1, int(index < 0)) else magnitude


@inline
def scale_slope(tables: np.ndarray, state: int, table: int, index: int) -> np.float32:
    """How much likelier the next table makes an index than the one before does."""
    narrower = _frequency(tables, state & 1, max(table - 1, 0), abs(index))
    wider = _frequency(tables, state & 1, min(table + 1, TABLES - 1), abs(index))
    return np.float32(2) * (wider - narrower) / (wider + narrower)


@inline
def _frequency(tables: np.ndarray, odd: int, table: int, magnitude: int) -> np.float32:
    symbol = symbol_of(table, magnitude)
    return np.float32(tables[odd, table, symbol + 1] - tables[odd, table, symbol]) / np.float32(1 << shift_of(table))
