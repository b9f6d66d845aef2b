"""Codes one integer, given a prediction and the scale of the residual to expect (spec/numbers.md, "Symbols").

The residual is divided into bins of about that scale. Its bin picks one of the mixer's symbols, and raw bits give the
rest. Two more symbols say that the value matches a neighbour's, and one escapes to a residual of any size.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pcac_plugin.coders.columns.frequencies import Frequencies, count, enter, new_frequencies
from pcac_plugin.coders.columns.mixer import Mixer, code_symbol, new_mixer
from pcac_plugin.coders.columns.parameters import code_choice
from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.symbols import SYMBOLS, code_by_ends
from pcac_plugin.coders.integers.digits import LIMIT
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.range_coder import PROBABILITY_BITS, RangeCoder, code_bits, code_few_bits, is_writing
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES

ESCAPE, FIRST_MATCH, SECOND_MATCH = 29, 30, 31
# The first table's context. A grade is a quarter octave of the scale; the fine ones are for bins of one unit.
# A phase is an eighth of a unit, for where the prediction lies between integers, or says that it is at a bound.
GRADES, FINE_GRADES, GRADE_OF_ONE = 16, 12, 8
PHASES, AT_LOW, AT_HIGH = 10, 8, 9

_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024])
_FIRST_BINS = np.concatenate([1 - _EDGES[::-1], _EDGES])  # of each symbol, and then the end of the last
_ESCAPE_BITS = 30  # about what follows an escape
_RAW_BITS = np.append(np.log2(np.diff(_FIRST_BINS)).astype(np.int64), [_ESCAPE_BITS, 0, 0])
_REACH = int(_EDGES[-1])
_SYMBOL_OF_BIN = np.concatenate([[ESCAPE], np.repeat(np.arange(ESCAPE), np.diff(_FIRST_BINS)), [ESCAPE]])
_FIRST_RATE = 0.3125
_RARE_LOGIT, _LEAST_LOGIT = -8, -10  # at first: of the escape and the matches, and of any symbol
_MATCH_MARGIN = np.float32(
    3
)  # a match must be this much likelier than the plain way, or chance matches would waste code space
_WIDTH_BITS = 6
_LEAST_COUNT, _FIRST_COUNT = 2.0**-6, 8  # for a lean node: added to every count, and given at first for a logit of 0


class Bins(WorkingState):
    """Where each lane's bins lie. Values with few significant digits are multiples of a unit that grows with them."""

    is_lean = array(np.bool_)  # symbols are coded by their frequencies, not by the mixer
    radix = array(np.int64)
    least_full = array(np.int64)  # the least number that has all the significant digits
    unit = per_lane(np.int64)  # a power of the radix
    whole_base = per_lane(np.int64)  # the base, in whole units
    fraction = per_lane(np.float32)  # what that leaves of the base
    center = per_lane(np.int64)  # the prediction, in whole units
    shift = per_lane(np.int64)  # a bin has 2^shift units
    neighbor_symbols = per_lane(np.int8, 2)
    value = per_lane(np.int64)
    residual = per_lane(np.int64)  # in units
    symbol = per_lane(np.int8)


def new_models(is_lean: bool) -> tuple[Mixer, Frequencies]:
    """The models of symbols. The one that a node does not use is never written, so all nodes share it."""
    if is_lean:
        frequencies = new_frequencies(np.full(SYMBOLS, _LEAST_COUNT))
        frequencies.counts[: GRADES * PHASES] = simd.rough_exp2(_prior()) * _FIRST_COUNT
        return _unused(Mixer), frequencies
    mixer = new_mixer(_FIRST_RATE)
    mixer.logits[: GRADES * PHASES] = _prior()
    return mixer, _unused(Frequencies)


@functools.cache
def _unused(model: type[WorkingState]) -> Any:
    return model.zeros()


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
def code_values(
    coder: RangeCoder, mixer: Mixer, frequencies: Frequencies, bins: Bins, matches: np.ndarray, lane_count: int
) -> None:
    """Write or read `bins.value`, and set `bins.symbol`. `matches` are the first two neighbours' values."""
    for lane in range(lane_count if bins.is_lean else 0):
        enter(frequencies, np.uint64(frequencies.chosen[lane]))
    if is_writing(coder):
        _choose_symbols(mixer, frequencies, bins, matches, lane_count)
    for lane in range(lane_count):
        if bins.is_lean:
            context = np.uint64(frequencies.chosen[lane])
            symbol = code_by_ends(coder, frequencies.ends[context], int(bins.symbol[lane]))
            count(frequencies, context, symbol)
        else:
            symbol = code_symbol(coder, mixer, lane, int(bins.symbol[lane]))
        bins.symbol[lane] = symbol
        shift, residual = bins.shift[lane], bins.residual[lane]
        start = (_FIRST_BINS[np.uint64(min(symbol, ESCAPE))] << shift) - (1 << shift >> 1)
        raw_bits = (_RAW_BITS[np.uint64(symbol)] + shift) & -int(symbol < ESCAPE)
        if symbol == ESCAPE:
            residual = _code_escape(coder, residual)
        elif raw_bits > PROBABILITY_BITS:
            residual = start + code_bits(coder, raw_bits, residual - start)
        else:
            residual = start + code_few_bits(coder, raw_bits, residual - start)
        value = min(max(bins.center[lane] + residual, -LIMIT), LIMIT)
        if bins.unit[lane] > 1 and symbol <= ESCAPE:
            value = _code_finer_digits(coder, bins, bins.center[lane] + residual, bins.unit[lane], bins.value[lane])
        if not is_writing(coder):
            bins.value[lane] = value
    if not is_writing(coder):
        for lane in range(LANES):
            match = matches[0, lane] if bins.symbol[lane] == FIRST_MATCH else matches[1, lane]
            bins.value[lane] = int(match) if bins.symbol[lane] > ESCAPE else bins.value[lane]


@inline
def _choose_symbols(mixer: Mixer, frequencies: Frequencies, bins: Bins, matches: np.ndarray, lane_count: int) -> None:
    """For a writer: each value's residual and symbol. A match is taken where it is clearly cheaper."""
    for lane in range(lane_count):
        value, unit, shift = bins.value[lane], bins.unit[lane], bins.shift[lane]
        bins.residual[lane] = residual = (value // unit if unit > 1 else value) - bins.center[lane]
        its_bin = (residual + (1 << shift >> 1)) >> shift
        bins.symbol[lane] = _SYMBOL_OF_BIN[np.uint64(min(max(its_bin, -_REACH), _REACH) + _REACH)]
    for lane in range(lane_count):
        is_first, is_second = bins.value[lane] == int(matches[0, lane]), bins.value[lane] == int(matches[1, lane])
        symbol, match = int(bins.symbol[lane]), SECOND_MATCH - int(is_first)
        sharing = np.float32(1 << min(_RAW_BITS[np.uint64(symbol)] + bins.shift[lane], _ESCAPE_BITS))
        chances = frequencies.counts[np.uint64(frequencies.chosen[lane])] if bins.is_lean else mixer.probabilities[lane]
        is_likelier = chances[np.uint64(match)] * sharing > chances[np.uint64(symbol)] * _MATCH_MARGIN
        takes_match = (is_first | is_second) & is_likelier
        bins.symbol[lane] = symbol + ((match - symbol) & -int(takes_match))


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
