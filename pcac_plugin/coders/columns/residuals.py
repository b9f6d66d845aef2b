"""Codes one integer, given a prediction and the size of error to expect (spec/numbers.md).

The error, in cells of about that size, picks one of the mixer's symbols; plain bits give the place in the cell.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.mixer import SYMBOLS, Mixer, code_symbol, new_mixer
from pcac_plugin.numerics.entropy.numbers import code_choice
from pcac_plugin.numerics.entropy.range_coder import RangeCoder, code_bits, is_writing
from pcac_plugin.numerics.jit import inline, inner

ESCAPE, FIRST_MATCH, SECOND_MATCH = 29, 30, 31
GRADES, PHASES = 16, 10  # of the expected error and of the prediction's fraction: together, the first context

_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024])
_STARTS = np.concatenate([1 - _EDGES[::-1], _EDGES])  # each symbol's first cell, and the end of the last
_BITS = np.log2(np.diff(_STARTS)).astype(np.int64)
_REACH = int(_EDGES[-1])
_SYMBOL_OF = np.concatenate([[ESCAPE], np.repeat(np.arange(ESCAPE), np.diff(_STARTS)), [ESCAPE]])
_FIRST_RATE = 0.3125
_MATCH_MARGIN = 3.0  # a match must be this much likelier than the plain way, or chance matches would waste code space


class Guess(NamedTuple):
    """What is known of a value before it is coded."""

    center: int  # the prediction, in units
    unit: int  # the power of the radix that values of about this size are multiples of
    shift: int  # a cell has 2^shift units
    radix: int
    least: int
    first: int  # two values that it may well equal
    second: int


def new_error_mixer() -> Mixer:
    mixer = new_mixer(_FIRST_RATE)
    mixer.logits[: GRADES * PHASES] = _prior()
    return mixer


@functools.cache
def _prior() -> np.ndarray:
    """Logits of a heavy-tailed bell for each grade and phase."""
    grades = np.arange(GRADES, dtype=np.float32)[:, None, None]
    spread = simd.rough_exp2(np.where(grades < 12, grades - 8, grades - 12) / 4 + np.float32(1.5))
    fraction = np.array([*range(-7, 8, 2), 0, 0], np.float32)[:, None] / 16 * (grades < 12)
    distance = (np.float32(_STARTS[:-1] + _STARTS[1:] - 1) / 2 - fraction) / spread
    logits = np.full((GRADES, PHASES, SYMBOLS), -8, np.float32)
    logits[..., :ESCAPE] = np.maximum(np.float32(_BITS) - 2 * simd.rough_log2(1 + distance * distance), -10)
    return logits.reshape(-1, SYMBOLS)


@inline
def symbol_of(error: int, shift: int) -> int:
    cell = (error + (1 << shift >> 1)) >> shift
    return int(_SYMBOL_OF[np.uint64(min(max(cell, -_REACH), _REACH) + _REACH)])


@inline
def unit_at(size: float, radix: int, least: int, unit: int) -> int:
    """The spacing of values of this size, at most LIMIT. The search starts from any power of the radix."""
    while unit > 1 and size < np.float64(least) * unit:
        unit //= radix
    while size >= np.float64(least) * unit * radix:  # in floats, as 10^19 is no int64
        unit *= radix
    return unit


@inline
def code_value(coder: RangeCoder, mixer: Mixer, lane: int, guess: Guess, value: int) -> tuple[int, int]:
    """The value and its symbol."""
    center, unit, shift, radix, least, first, second = guess
    symbol = error = 0
    if is_writing(coder):
        error = (value if unit == 1 else value // unit) - center
        symbol = symbol_of(error, shift)
        match = FIRST_MATCH if value == first else SECOND_MATCH if value == second else 0
        if match:
            sharing = 1 << (_BITS[symbol] + shift if symbol < ESCAPE else 30)
            if mixer.chances[lane, match] * np.float64(sharing) > mixer.chances[lane, symbol] * _MATCH_MARGIN:
                symbol = match
    symbol = code_symbol(coder, mixer, lane, symbol)
    if symbol > ESCAPE:
        return first if symbol == FIRST_MATCH else second, symbol
    if symbol == ESCAPE:
        error = _code_escape(coder, error)
    else:
        start = (_STARTS[np.uint64(symbol)] << shift) - (1 << shift >> 1)
        error = start + code_bits(coder, _BITS[np.uint64(symbol)] + shift, error - start)
    if unit == 1:
        return min(max(center + error, -LIMIT), LIMIT), symbol
    return _code_finer_digits(coder, center + error, unit, radix, least, value), symbol


@inner
def _code_escape(coder: RangeCoder, error: int) -> int:
    folded, width = (error << 1) ^ (error >> 63), 0
    while folded >> width:
        width += 1
    folded = code_bits(coder, code_bits(coder, 6, width), folded)
    return (folded >> 1) ^ -(folded & 1)


@inner
def _code_finer_digits(coder: RangeCoder, coarse: int, unit: int, radix: int, least: int, value: int) -> int:
    """A value that turns out smaller than predicted has digits below the unit."""
    coarse = min(max(coarse, -LIMIT // unit), LIMIT // unit)
    while unit > 1 and -least <= coarse < least:
        unit //= radix
        coarse = coarse * radix + code_choice(coder, radix, value // unit % radix)
    return coarse * unit
