"""Codes one integer, given a prediction and the scale of the residual to expect (spec/numbers.md, "Symbols").

The residual is divided into bins of about that scale. Its bin picks one of the mixer's symbols, and raw bits give the
rest. Two more symbols say that the value matches a neighbour's, and one escapes to a residual of any size.
"""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.columns.mixer import SYMBOLS, Mixer, code_symbol, new_mixer
from pcac_plugin.coders.columns.parameters import code_choice
from pcac_plugin.coders.columns.records import Record, array, per_lane
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import PROBABILITY_BITS, RangeCoder, code_bits, code_few_bits, is_writing
from pcac_plugin.numerics.jit import inline, inner

ESCAPE, FIRST_MATCH, SECOND_MATCH = 29, 30, 31
# The first table's context. A grade is a quarter octave of the scale; the fine ones are for bins of one unit.
# A phase is an eighth of a unit, for where the prediction lies between integers, or says that it is at a bound.
GRADES, FINE_GRADES, GRADE_OF_ONE = 16, 12, 8
PHASES, AT_LOW, AT_HIGH = 10, 8, 9

_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024])
_FIRST_BINS = np.concatenate([1 - _EDGES[::-1], _EDGES])  # of each symbol, and then the end of the last
_RAW_BITS = np.pad(np.log2(np.diff(_FIRST_BINS)).astype(np.int64), (0, SYMBOLS - ESCAPE))
_REACH = int(_EDGES[-1])
_SYMBOL_OF_BIN = np.concatenate([[ESCAPE], np.repeat(np.arange(ESCAPE), np.diff(_FIRST_BINS)), [ESCAPE]])
_FIRST_RATE = 0.3125
_RARE_LOGIT, _LEAST_LOGIT = -8, -10  # at first: of the escape and the matches, and of any symbol
_MATCH_MARGIN = 3.0  # a match must be this much likelier than the plain way, or chance matches would waste code space
_ESCAPE_BITS = 30  # about what follows an escape
_WIDTH_BITS = 6


class Bins(Record):
    """Where each lane's bins lie. Values with few significant digits are multiples of a unit that grows with them."""

    radix = array(np.int64)
    least_full = array(np.int64)  # the least number that has all the significant digits
    unit = per_lane(np.int64)  # a power of the radix
    whole_base = per_lane(np.int64)  # the base, in whole units
    fraction = per_lane(np.float32)  # what that leaves of the base
    offset = per_lane(np.int64)  # of the prediction from `whole_base`, in units
    shift = per_lane(np.int64)  # a bin has 2^shift units
    neighbor_symbols = per_lane(np.int8, 2)


def new_residual_mixer() -> Mixer:
    mixer = new_mixer(_FIRST_RATE)
    mixer.logits[: GRADES * PHASES] = _prior()
    return mixer


@functools.cache
def _prior() -> np.ndarray:
    """Logits of a heavy-tailed bell for each grade and phase."""
    grades = np.arange(GRADES, dtype=np.float32)[:, None, None]
    is_fine = grades < FINE_GRADES
    spread = simd.rough_exp2(np.where(is_fine, grades - GRADE_OF_ONE, grades - FINE_GRADES) / 4 + np.float32(1.5))
    fraction = np.array([*range(-7, 8, 2), 0, 0], np.float32)[:, None] / 16 * is_fine
    distance = (np.float32(_FIRST_BINS[:-1] + _FIRST_BINS[1:] - 1) / 2 - fraction) / spread
    logits = np.full((GRADES, PHASES, SYMBOLS), _RARE_LOGIT, np.float32)
    bell = np.float32(_RAW_BITS[:ESCAPE]) - 2 * simd.rough_log2(1 + distance * distance)
    logits[..., :ESCAPE] = np.maximum(bell, _LEAST_LOGIT)
    return logits.reshape(-1, SYMBOLS)


@inline
def code_value(
    coder: RangeCoder, mixer: Mixer, bins: Bins, matches: np.ndarray, lane: int, value: int
) -> tuple[int, int]:
    """Write or read a lane's value, and return it with its symbol. `matches` are the first two neighbours' values."""
    center, unit, shift = bins.whole_base[lane] + bins.offset[lane], bins.unit[lane], bins.shift[lane]
    first, second = int(matches[0, lane]), int(matches[1, lane])
    symbol = residual = 0
    if is_writing(coder):
        residual = (value if unit == 1 else value // unit) - center
        its_bin = (residual + (1 << shift >> 1)) >> shift
        symbol = _SYMBOL_OF_BIN[np.uint64(min(max(its_bin, -_REACH), _REACH) + _REACH)]
        match = FIRST_MATCH if value == first else SECOND_MATCH
        sharing = np.float64(1 << (_RAW_BITS[np.uint64(symbol)] + shift)) if symbol < ESCAPE else 2.0**_ESCAPE_BITS
        chances = mixer.probabilities[np.uint64(lane)]
        match_is_cheaper = chances[np.uint64(match)] * sharing > chances[np.uint64(symbol)] * _MATCH_MARGIN
        symbol += (match - symbol) * (((value == first) | (value == second)) & match_is_cheaper)
    symbol = code_symbol(coder, mixer, lane, symbol)
    is_binned = symbol < ESCAPE
    start = (_FIRST_BINS[np.uint64(min(symbol, ESCAPE))] << shift) - (1 << shift >> 1)
    raw_bits = (_RAW_BITS[np.uint64(symbol)] + shift) * is_binned
    if symbol == ESCAPE:
        residual = _code_escape(coder, residual)
    elif raw_bits > PROBABILITY_BITS:
        residual = start + code_bits(coder, raw_bits, residual - start)
    else:
        residual = start + code_few_bits(coder, raw_bits, residual - start)
    if unit > 1 and symbol <= ESCAPE:
        return _code_finer_digits(coder, bins, center + residual, unit, value), symbol
    predicted, matched = min(max(center + residual, -LIMIT), LIMIT), first if symbol == FIRST_MATCH else second
    return predicted + (matched - predicted) * (symbol > ESCAPE), symbol


@inner
def _code_escape(coder: RangeCoder, residual: int) -> int:
    zigzag, width = (residual << 1) ^ (residual >> 63), 0
    while zigzag >> width:
        width += 1
    zigzag = code_bits(coder, code_bits(coder, _WIDTH_BITS, width), zigzag)
    return (zigzag >> 1) ^ -(zigzag & 1)


@inner
def _code_finer_digits(coder: RangeCoder, bins: Bins, coarse: int, unit: int, value: int) -> int:
    """A value that turns out smaller than predicted has digits below the unit."""
    coarse, radix = min(max(coarse, -LIMIT // unit), LIMIT // unit), bins.radix
    while unit > 1 and -bins.least_full <= coarse < bins.least_full:
        unit //= radix
        coarse = coarse * radix + code_choice(coder, radix, value // unit % radix)
    return coarse * unit
