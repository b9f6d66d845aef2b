"""The entropy coder of a quick node: interleaved rANS for symbols, beside a string of raw bits (spec/paces.md).

Several states alternate, so that their work overlaps. A writer lists the symbols' intervals as it goes,
and codes them from last to first at the end.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.frequencies import Frequencies, count, enter
from pcac_plugin.coders.columns.parameters import Parameters, ParameterWriter
from pcac_plugin.coders.columns.vectors import count_up_to
from pcac_plugin.numerics.entropy.range_coder import ONE, PROBABILITY_BITS
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import LANES

_MANY_SYMBOLS = 1 << 14  # from here, more states are worth the bytes that each takes
_FEW_STATES, _MANY_STATES = 2, 8
_WORD_BITS = 16
_STATE_WORDS = 3
_WORD_SHIFTS = _WORD_BITS * np.arange(_STATE_WORDS)
_LEAST_STATE = 1 << (_STATE_WORDS - 1) * _WORD_BITS


class AnsCoder(NamedTuple):
    """Either side's buffers. Each of a reader's ends with a zero, which it gets for ever past the end."""

    is_writing: bool
    states: np.ndarray  # int64
    words: np.ndarray  # uint16, which refill the states
    intervals: np.ndarray  # a writer's: uint16 [slot, start or width]
    raw: np.ndarray  # uint64, lowest bit first


def open_coder(stream: Parameters, rows: int) -> AnsCoder:
    """The coder for a node of so many symbols, each with at most 64 raw bits."""
    state_count = _MANY_STATES if rows >= _MANY_SYMBOLS else _FEW_STATES
    if isinstance(stream, ParameterWriter):
        words, intervals = np.empty(rows, np.uint16), np.empty((rows, 2), np.uint16)
        return AnsCoder(True, np.full(state_count, _LEAST_STATE), words, intervals, np.empty(rows + 2, np.uint64))
    coded, raw = stream.block(), stream.block()
    words = np.frombuffer(coded + bytes(2 * state_count * _STATE_WORDS + 2 + len(coded) % 2), "<u2").astype(np.uint16)
    state_words, words = words[: state_count * _STATE_WORDS], words[state_count * _STATE_WORDS :]
    states = state_words.reshape(state_count, -1) @ (1 << _WORD_SHIFTS)
    raw_words = np.frombuffer(raw + bytes(16 + -len(raw) % 8), "<u8").astype(np.uint64)
    return AnsCoder(False, states, words, np.empty((0, 2), np.uint16), raw_words)


def close_coder(stream: Parameters, coder: AnsCoder, raw_bits: int = 0) -> None:
    """Write what a writer has listed."""
    if isinstance(stream, ParameterWriter):
        first = _write_backwards(coder.intervals, coder.states, coder.words)
        state_words = coder.states[:, None] >> _WORD_SHIFTS
        stream.block(state_words.astype("<u2").tobytes() + coder.words[first:].astype("<u2", copy=False).tobytes())
        stream.block(coder.raw[: -(-raw_bits // 64)].astype("<u8", copy=False).tobytes()[: -(-raw_bits // 8)])


@inline
def code_symbols(coder: AnsCoder, model: Frequencies, start: int, lane_count: int) -> None:
    """Write or read the `symbol` of each lane in its chosen context, for the step that starts at this slot."""
    words_read = model.words_read
    for lane in range(lane_count):
        context, symbol = np.uint64(model.chosen[lane]), int(model.symbol[lane])
        enter(model, context)
        if coder.is_writing:
            _write_symbol(coder, start + lane, model.ends, context, symbol)
        else:
            symbol, words_read = _read_symbol(coder, words_read, start + lane, model.ends, context)
            model.symbol[lane] = symbol
        count(model, context, symbol)
    model.words_read = words_read


@inline
def _write_symbol(coder: AnsCoder, slot: int, ends: np.ndarray, row: np.uint64, symbol: int) -> None:
    start, end = ends[row, np.uint64(LANES - 1 + symbol)], ends[row, np.uint64(LANES + symbol)]
    coder.intervals[np.uint64(slot), 0], coder.intervals[np.uint64(slot), 1] = start, end - start


@inline
def _read_symbol(coder: AnsCoder, position: int, slot: int, ends: np.ndarray, row: np.uint64) -> tuple[int, int]:
    """The symbol, and the new position in the words. Whether a word is due is unpredictable, so nothing branches."""
    state = coder.states[np.uint64(slot & len(coder.states) - 1)]
    point = state & ONE - 1
    symbol = count_up_to(ends[row], LANES, point)
    start, end = ends[row, np.uint64(LANES - 1 + symbol)], ends[row, np.uint64(LANES + symbol)]
    state = np.int64(end - start) * (state >> PROBABILITY_BITS) + point - start
    is_due = (state - _LEAST_STATE) >> 63  # all ones if so
    word = np.int64(coder.words[np.uint64(min(position, len(coder.words) - 1))])
    coder.states[np.uint64(slot & len(coder.states) - 1)] = state << (is_due & _WORD_BITS) | word & is_due
    return symbol, position - is_due


@inline
def write_raw(raw: np.ndarray, position: int, pending: np.uint64, width: int, bits: np.uint64) -> np.uint64:
    """Add 0 to 64 bits to those `pending` in the word that holds this bit position, and return what is then pending."""
    used = np.uint64(position & 63)
    pending |= bits << used
    raw[np.uint64(position >> 6)] = pending
    raw[np.uint64((position >> 6) + 1)] = spilled = bits >> np.uint64(1) >> (np.uint64(63) - used)
    return spilled if (position & 63) + width >= 64 else pending


@inline
def read_raw(raw: np.ndarray, position: int) -> np.uint64:
    """The 64 bits from this position."""
    at, used = np.uint64(min(position >> 6, len(raw) - 2)), np.uint64(position & 63)
    return raw[at] >> used | raw[at + np.uint64(1)] << np.uint64(1) << (np.uint64(63) - used)


@kernel
def _write_backwards(intervals: np.ndarray, states: np.ndarray, words: np.ndarray) -> int:
    """Fill `words` from the end, and return where they start."""
    first = len(words)
    for slot in range(len(intervals) - 1, -1, -1):
        start, width = np.int64(intervals[np.uint64(slot), 0]), np.int64(intervals[np.uint64(slot), 1])
        state = states[np.uint64(slot & len(states) - 1)]
        is_full = (width * _LEAST_STATE - 1 - state) >> 63  # all ones if so
        words[np.uint64(first - 1)] = state & (1 << _WORD_BITS) - 1  # overwritten later, unless it is full
        first, state = first + is_full, state >> (is_full & _WORD_BITS)
        quotient = int(state / width)  # exact, as states have 48 bits, and faster than dividing integers
        states[np.uint64(slot & len(states) - 1)] = state + quotient * (ONE - width) + start
    return int(first)
