"""Trellis-coded quantisation of residuals, and the entropy code of its indices. The unit is the step q.

Two quantisers interleave: the even one has the even multiples of SPACING, the odd one the odd multiples and zero.
The parities of the earlier indices pick one of eight states, and the state's own parity picks the quantiser.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.entropy.range_coder import ONE, RangeCoder, code_bits, code_interval, is_writing, peek
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.simd import join, load8, minimum, picker, store, where_less

SPACING = 0.625  # each quantiser alone is coarser than the step, and the two together are finer
STATES = 8
TABLES, TABLES_PER_OCTAVE, LOWEST_OCTAVE = 90, 6, -6  # one table for each predicted scale
SYMBOLS = 24  # the last one escapes
_FIRST_SHIFTED = 44  # from this table on, each octave sends one more low bit of the magnitude uncoded
_WIDEST_ESCAPE = 24  # bits
_LARGEST_SIZE = np.float32(2**26)  # of a residual over SPACING, so that its escape has no more bits than that
_UNREACHABLE = 1e9  # the cost of the states that a run does not start in

_NEXT_STATE = ((0, 2), (5, 7), (1, 3), (6, 4), (2, 0), (4, 6), (3, 1), (7, 5))  # [state][parity of the index]
_PREVIOUS_STATE = [[[row[parity] for row in _NEXT_STATE].index(to) for parity in (0, 1)] for to in range(STATES)]
# Both tables with three bits an entry, so that a look-up needs no memory.
_NEXT_PACKED, _PREVIOUS_PACKED = (
    sum(table[state][parity] << 3 * (2 * state + parity) for state in range(STATES) for parity in (0, 1))
    for table in (_NEXT_STATE, _PREVIOUS_STATE)
)
# For each state, and an even or an odd index that leads there: the state before, and which candidate that index is.
_before_even, _before_odd = (picker(*(row[parity] for row in _PREVIOUS_STATE)) for parity in (0, 1))
_even_candidate, _odd_candidate = (
    picker(*(2 * (row[parity] & 1) + parity for row in _PREVIOUS_STATE)) for parity in (0, 1)
)


class Trellis(NamedTuple):
    """A run of residuals on their way to indices."""

    state: np.ndarray  # one number, which lasts from run to run
    tables: np.ndarray  # [row] the probability table
    residuals: np.ndarray  # [row] before quantisation
    candidates: np.ndarray  # [row, quantiser, parity] the best magnitude
    parities: np.ndarray  # [row, state] of the index on the cheapest path into that state
    indices: np.ndarray  # [row] the result


def new_trellis(rows: int) -> Trellis:
    return Trellis(
        state=np.zeros(1, np.int64),
        tables=np.zeros(rows, np.int64),
        residuals=np.zeros(rows, np.float32),
        candidates=np.zeros((rows, 2, 2), np.float32),
        parities=aligned_zeros((rows, STATES)),
        indices=np.zeros(rows, np.int64),
    )


def code_lengths(tables: np.ndarray) -> np.ndarray:
    """Bits for each symbol of cumulative tables (..., SYMBOLS + 1), with its sign."""
    return (np.log2(ONE / np.diff(tables)) + (np.arange(SYMBOLS) > 0)).astype(np.float32)


@inline
def shift_of(table: int) -> int:
    """How many low bits of a magnitude this table leaves uncoded."""
    return max(table - _FIRST_SHIFTED + TABLES_PER_OCTAVE, 0) // TABLES_PER_OCTAVE


@inline
def symbol_of(table: int, magnitude: int) -> int:
    return min(magnitude >> shift_of(table), SYMBOLS - 1)


@inline
def next_state(state: int, index: int) -> int:
    return (_NEXT_PACKED >> 3 * (2 * state + (index & 1))) & 7


@inline
def value_of(state: int, index: int) -> np.float32:
    """The residual that an index stands for."""
    return np.float32(2 * index - (state & 1) * (int(index > 0) - int(index < 0))) * np.float32(SPACING)


@inner
def choose_indices(trellis: Trellis, rows: int, lengths: np.ndarray, bit_cost: float) -> None:
    """Viterbi search for the indices that minimise squared error plus `bit_cost` for each bit."""
    state, candidates, parities = trellis.state[0], trellis.candidates, trellis.parities
    for other in range(STATES):
        parities[0, other] = 0 if other == state else _UNREACHABLE
    costs, price = load8(parities, 0), np.float32(bit_cost / SPACING**2)  # of the cheapest path into each state
    for row in range(rows):
        size, table = min(abs(trellis.residuals[row]) * np.float32(1 / SPACING), _LARGEST_SIZE), trellis.tables[row]
        even_by_0, odd_by_0 = _find_candidates(size, 0, table, lengths, price, candidates, row)
        even_by_1, odd_by_1 = _find_candidates(size, 1, table, lengths, price, candidates, row)
        added = join(even_by_0, odd_by_0, even_by_1, odd_by_1) - min(even_by_0, odd_by_0)  # small, and so precise
        by_even, by_odd = _before_even(costs) + _even_candidate(added), _before_odd(costs) + _odd_candidate(added)
        costs = minimum(by_odd, by_even)
        store(parities, row, where_less(by_odd, by_even, 1, 0))
    for other in range(STATES):
        state = other if costs[other] < costs[state] else state
    for row in range(rows - 1, -1, -1):
        parity = int(parities[row, state])
        state = (_PREVIOUS_PACKED >> 3 * (2 * state + parity)) & 7
        magnitude = int(candidates[row, state & 1, parity])
        trellis.indices[row] = -magnitude if trellis.residuals[row] < 0 else magnitude


@inline
def _find_candidates(
    size: np.float32, quantizer: int, table: int, lengths: np.ndarray, price: np.float32, found: np.ndarray, row: int
) -> tuple[np.float32, np.float32]:
    """Put one quantiser's best even and best odd magnitude in `found`, and return their costs."""
    below = int(size + np.float32(quantizer)) >> 1
    even, odd = (below + 1) & ~1, below | 1
    even_error, odd_error = size - np.float32(2 * even - quantizer), size - np.float32(2 * odd - quantizer)
    zero_cost = size * size + price * lengths[quantizer, table, 0]
    even_cost = even_error * even_error + price * lengths[quantizer, table, symbol_of(table, even)]
    odd_cost = odd_error * odd_error + price * lengths[quantizer, table, symbol_of(table, odd)]
    found[row, quantizer, 0], found[row, quantizer, 1] = even if even_cost < zero_cost else 0, odd
    return min(even_cost, zero_cost), odd_cost


@inline
def code_index(coder: RangeCoder, tables: np.ndarray, state: int, table: int, index: int) -> int:
    """Write or read one index under tables[quantiser, table]."""
    shift, magnitude, quantizer = shift_of(table), abs(index), state & 1
    symbol = symbol_of(table, magnitude)
    if not is_writing(coder):
        point, symbol = peek(coder), 0
        while tables[quantizer, table, symbol + 1] <= point:
            symbol += 1
    code_interval(coder, int(tables[quantizer, table, symbol]), int(tables[quantizer, table, symbol + 1]))
    if symbol == 0 and shift == 0:
        return 0
    if symbol == SYMBOLS - 1:  # an exponential Golomb code follows
        excess, width = (magnitude >> shift) - symbol + 1, 0
        while width < _WIDEST_ESCAPE and code_bits(coder, 1, int(excess >> width > 1)):
            width += 1
        symbol += (1 << width) + code_bits(coder, width, excess) - 1
    magnitude = (symbol << shift) + (code_bits(coder, shift, magnitude) if shift else 0)
    return -magnitude if magnitude and code_bits(coder, 1, int(index < 0)) else magnitude


@inline
def scale_gradient(tables: np.ndarray, state: int, table: int, index: int) -> np.float32:
    """How much likelier the next table makes an index than the one before does."""
    narrower = _frequency(tables, state & 1, max(table - 1, 0), abs(index))
    wider = _frequency(tables, state & 1, min(table + 1, TABLES - 1), abs(index))
    return np.float32(2) * (wider - narrower) / (wider + narrower)


@inline
def _frequency(tables: np.ndarray, quantizer: int, table: int, magnitude: int) -> np.float32:
    symbol = symbol_of(table, magnitude)
    of_symbol = tables[quantizer, table, symbol + 1] - tables[quantizer, table, symbol]
    return np.float32(of_symbol) / np.float32(1 << shift_of(table))
