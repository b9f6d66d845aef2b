"""Codes a column of integers by predicting each from its neighbours and siblings (spec/numbers.md).

`inputs` predicts each value and the size of its error. The mixer learns what is left: the errors' shape, and repeats.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import inputs
from pcac_plugin.coders.columns.inputs import (
    BASE,
    FIRST,
    FRACTION,
    HIGH,
    LEARNS,
    LEVEL,
    LOW,
    OFFSET,
    PATTERN,
    SECOND,
    UNIT,
    VALUE,
    Lanes,
    Sources,
)
from pcac_plugin.coders.columns.lanes import Layout
from pcac_plugin.coders.columns.regression import clamp
from pcac_plugin.coders.columns.residuals import ESCAPE, PHASES, Guess, code_value, new_error_mixer, unit_at
from pcac_plugin.coders.integers.digits import LIMIT, Digits
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.entropy.mixer import SYMBOLS, Mixer, choose, weigh
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.gather import difference, gather
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.simd import LANES, floor, load16, maximum, minimum, store, where_less

_MAX_SHIFT = 50
_ANCHOR, _UNITS, _ROUNDED, _SHIFT = range(4)


class _Scratch(NamedTuple):
    wholes: np.ndarray  # int64 [row, lane]: the base and the offset in units, the unit, and the shift
    tokens: np.ndarray  # int8 [neighbour, lane]


def code_numbers(
    coder: RangeCoder, values: np.ndarray, layout: Layout, sources: Sources, lanes: Lanes, digits: Digits
) -> None:
    """Write int64 `values`, at most LIMIT in size, or read into them. Fill in the trace `sources.own`."""
    sources.own.values[: layout.lanes] = lanes.doubles[LOW, 0]
    scratch = _Scratch(np.ones((4, LANES), np.int64), np.zeros((2, LANES), np.int8))
    spacing = digits.radix, digits.least
    _code(coder, new_error_mixer(), lanes, sources, scratch, spacing, values, layout.rows, layout.lanes)


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    lanes: Lanes,
    sources: Sources,
    scratch: _Scratch,
    spacing: tuple[int, int],
    values: np.ndarray,
    rows: np.ndarray,
    width: int,
) -> None:
    (radix, least), own, wholes = spacing, sources.own, scratch.wholes
    singles, doubles = lanes.singles, lanes.doubles
    for step in range((len(rows) + width - 1) // width):
        start = step * width
        active = min(width, len(rows) - start)
        inputs.predict(lanes, sources, start, step)
        if least < LIMIT or len(sources.guide):
            _anchor_in_units(lanes, wholes, radix, least, active)
        else:
            for lane in range(LANES):
                wholes[_ANCHOR, lane] = doubles[BASE, lane]
        _choose_contexts(mixer, lanes, sources, scratch, start)
        weigh(mixer, active)
        for lane in range(active):
            slot, center = np.uint64(start + lane), wholes[_ANCHOR, lane] + wholes[_ROUNDED, lane]
            first, second = int(doubles[FIRST, lane]), int(doubles[SECOND, lane])
            guess = Guess(center, wholes[_UNITS, lane], wholes[_SHIFT, lane], radix, least, first, second)
            value, symbol = code_value(coder, mixer, lane, guess, values[rows[slot]])
            values[rows[slot]], own.tokens[slot], singles[LEARNS, lane] = value, symbol, symbol <= ESCAPE
            own.values[slot] = doubles[VALUE, lane] = value
        store(own.errors, start, inputs.learn(lanes, step))


@inline
def _anchor_in_units(lanes: Lanes, wholes: np.ndarray, radix: int, least: int, active: int) -> None:
    """Find the spacing of the values to be expected, and split the base into whole units and a fraction."""
    singles, doubles = lanes.singles, lanes.doubles
    margin = simd.rough_exp2(load16(singles, LEVEL)) * 4.0
    for lane in range(active):
        base = min(max(doubles[BASE, lane], -2.0 * LIMIT), 2.0 * LIMIT)
        reach = abs(base + np.float64(singles[OFFSET, lane])) + np.float64(margin[lane])
        reach = min(reach, max(-doubles[LOW, lane], doubles[HIGH, lane]))
        unit = wholes[_UNITS, lane] = unit_at(reach, radix, least, wholes[_UNITS, lane])
        anchor = np.floor(base / unit)
        wholes[_ANCHOR, lane], singles[FRACTION, lane], singles[UNIT, lane] = anchor, base / unit - anchor, unit


@inline
def _choose_contexts(mixer: Mixer, lanes: Lanes, sources: Sources, scratch: _Scratch, start: int) -> None:
    singles, doubles = lanes.singles, lanes.doubles
    offset, unit = load16(singles, OFFSET), load16(singles, UNIT)
    scaled = clamp(offset / unit + load16(singles, FRACTION), 2.0 * LIMIT)
    rounded = floor(scaled + 0.5)
    quarters = floor((load16(singles, LEVEL) - simd.rough_log2(unit)) * 4.0)
    quarters = minimum(maximum(quarters, -8.0), 4.0 * _MAX_SHIFT)
    shift = maximum(floor(quarters * 0.25), 0.0)
    store(scratch.wholes, _ROUNDED, rounded)
    store(scratch.wholes, _SHIFT, shift)

    grade = where_less(0.0, shift, quarters - shift * 4.0 + 12.0, quarters + 8.0)
    phase = where_less(0.0, shift, 0.0, minimum(maximum(floor((scaled - rounded) * 8.0) + 4.0, 0.0), 7.0))
    phase = where_less(offset - difference(doubles, LOW, doubles, BASE), 0.5, 8.0, phase)
    phase = where_less(difference(doubles, HIGH, doubles, BASE) - offset, 0.5, 9.0, phase)
    choose(mixer, 0, grade * PHASES + phase)

    for neighbor in range(2):
        gather(scratch.tokens, neighbor, sources.own.tokens, sources.neighbors.slots, (neighbor, start))
    one = load16(sources.siblings[0].tokens, start) if len(sources.siblings[0].tokens) else simd.fill16(0.0)
    halves = floor(quarters * 0.5) + 4.0
    choose(mixer, 1, load16(scratch.tokens, 0) * SYMBOLS + load16(scratch.tokens, 1))
    choose(mixer, 2, one * SYMBOLS + halves - floor(halves * (1 / SYMBOLS)) * SYMBOLS)

    cells = (difference(doubles, FIRST, doubles, BASE) - offset) / (unit * simd.rough_exp2(shift))
    away = minimum(floor(simd.rough_log2(abs(cells) + 1.0) * 2.0), 15.0)
    choose(mixer, 3, load16(singles, PATTERN) * SYMBOLS + where_less(cells, 0.0, away + 16.0, away))
