"""Codes a column of integers by predicting each from its neighbours and siblings (spec/columns.md).

One regression predicts the value and another the logarithm of the first one's error. The mixer learns what is left:
the shape of the errors, and exact repeats.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.columns import regression
from pcac_plugin.columns.lanes import NEIGHBORS, Layout, Neighbors, Trace, new_trace
from pcac_plugin.columns.regression import Regression, clamp, new_regression
from pcac_plugin.columns.residuals import (
    ESCAPE,
    LIMIT,
    PHASES,
    Guess,
    code_value,
    new_error_mixer,
    symbol_of,
    unit_at,
)
from pcac_plugin.compute import simd
from pcac_plugin.compute.jit import inline, inner, kernel
from pcac_plugin.compute.simd import LANES, Vector, load16, store
from pcac_plugin.entropy.mixer import SYMBOLS, Mixer, choose, weigh
from pcac_plugin.entropy.range_coder import RangeCoder

# Inputs of the value's regression, after the differences between neighbours. Each sibling adds four.
_MIDDLE, _STRIDE, _LAST_ERROR, _AVERAGE, _OWN_INPUTS = range(NEIGHBORS - 1, NEIGHBORS + 4)
# Inputs of the size's regression. Each sibling adds two.
_NEAREST_ERROR, _NEAR_ERRORS, _SPREAD, _LEAP, _GAP, _OWN_SIZES = range(6)
# Rows of float32 scratch, by lane.
_OFFSET, _LEVEL, _ERROR, _LEARNS, _UNIT, _USUAL_LEVEL, _DRIFT, _LAG, _STEPS = range(9)
_WEIGHTS, _ERRORS, _MEANS = _STEPS + 3, _STEPS + 3 + NEIGHBORS, _STEPS + 3 + 2 * NEIGHBORS
# Rows of float64 scratch, and of int64 scratch.
_BASE, _PREDICTION, _PREVIOUS = range(3)
_CENTER, _UNITS, _SHIFT, _PATTERN = range(4)

_REFIT_STEPS = 8
_MAX_SHIFT = 50
_MAX_RATIO = 2.0**20


class Settings(NamedTuple):
    low: float  # the least and greatest prediction
    high: float
    level: float  # log2 of the first errors
    fading: float  # of the value's regression, at each refit
    first_gain: float  # brings a sibling's differences to about the size of the column's own
    second_gain: float
    radix: int  # these two describe the significant digits
    least: int


class _State(NamedTuple):
    value: Regression
    size: Regression
    singles: np.ndarray
    doubles: np.ndarray
    wholes: np.ndarray


class _Sources(NamedTuple):
    neighbors: Neighbors
    own: Trace
    first: Trace  # empty if there is no such sibling
    second: Trace
    guide: np.ndarray  # float64 by slot, which the values are taken to be in proportion to; or empty


def code_numbers(
    coder: RangeCoder,
    values: np.ndarray,
    settings: Settings,
    layout: Layout,
    neighbors: Neighbors,
    siblings: list[Trace],
    guide: np.ndarray,
) -> Trace:
    """Write int64 `values`, at most LIMIT in size, or read into them."""
    own, absent = new_trace(layout.count), new_trace(0)
    own.values[: layout.lanes] = settings.low
    sizes = _OWN_SIZES + 2 * len(siblings)
    state = _State(
        new_regression(_OWN_INPUTS + 4 * len(siblings)),
        new_regression(sizes),
        simd.aligned_zeros((_MEANS + sizes, LANES)),
        np.zeros((3, LANES)),
        np.ones((4, LANES), np.int64),
    )
    state.singles[_USUAL_LEVEL], state.singles[_UNIT] = settings.level, 1
    first, second = [*siblings, absent, absent][:2]
    sources = _Sources(neighbors, own, first, second, guide)
    _code(coder, new_error_mixer(), state, sources, settings, values, layout.rows, layout.lanes)
    return own


@kernel
def _code(
    coder: RangeCoder,
    mixer: Mixer,
    state: _State,
    sources: _Sources,
    settings: Settings,
    values: np.ndarray,
    rows: np.ndarray,
    lanes: int,
) -> None:
    for step in range((len(rows) + lanes - 1) // lanes):
        start = step * lanes
        active = min(lanes, len(rows) - start)
        _gather(state, sources, start, active)
        for sibling in range((len(state.size.inputs) - _OWN_SIZES) // 2):
            trace, gain = (sources.second, settings.second_gain) if sibling else (sources.first, settings.first_gain)
            _gather_sibling(state, sources.neighbors.slots, trace, sibling, gain, start, active)
        _predict(state, len(sources.neighbors.distances) > 0, step, mixer.tune)
        _choose_contexts(mixer, state, sources, settings, start, active)
        weigh(mixer, active)
        _code_step(coder, mixer, state, sources, settings, values, rows, start, active)
        if step:
            _learn(state, settings.fading, step, mixer.tune)


@inline
def _gather(state: _State, sources: _Sources, start: int, active: int) -> None:
    """Copy what the neighbours say into the lanes, as differences from the first."""
    (near, distances), own, _, _, guide = sources
    singles = state.singles
    for lane in range(active):
        slot = np.uint64(start + lane)
        base = _carried(own.values, guide, near[slot, 0], slot)
        state.doubles[_BASE, lane] = base
        for neighbor in range(1, NEIGHBORS):
            state.value.inputs[neighbor - 1, lane] = _carried(own.values, guide, near[slot, neighbor], slot) - base
        for neighbor in range(NEIGHBORS):
            singles[_ERRORS + neighbor, lane] = own.errors[near[slot, neighbor]]
        singles[_LAG, lane] = state.doubles[_PREVIOUS, lane] - base
        state.wholes[_PATTERN, lane] = own.values[near[slot, 0]] == own.values[near[slot, 1]]
        if len(distances):
            for neighbor in range(NEIGHBORS):
                singles[_WEIGHTS + neighbor, lane] = distances[slot, neighbor]
        state.size.inputs[_GAP, lane] = guide[slot] if len(guide) else distances[slot, 0] if len(distances) else 0.0


@inline
def _carried(values: np.ndarray, guide: np.ndarray, neighbor: int, slot: int) -> float:
    """A neighbour's value, scaled by the guide: along a sensor's ray, say, from its range to this point's."""
    if len(guide) and guide[neighbor] != 0:
        ratio = guide[slot] / guide[neighbor]
        if 0 < ratio < _MAX_RATIO:
            return values[neighbor] * ratio
    return values[neighbor]


@inline
def _gather_sibling(
    state: _State, near: np.ndarray, trace: Trace, sibling: int, gain: float, start: int, active: int
) -> None:
    inputs, row = state.value.inputs, np.uint64(_OWN_INPUTS + 4 * sibling)
    here, second, third, error = (
        inputs[row],
        inputs[row + np.uint64(1)],
        inputs[row + np.uint64(2)],
        inputs[row + np.uint64(3)],
    )
    for lane in range(active):
        slot = np.uint64(start + lane)
        value, base, other = trace.values[slot], trace.values[near[slot, 0]], trace.values[near[slot, 1]]
        here[lane], second[lane] = value - base, other - base
        third[lane], error[lane] = trace.values[near[slot, 2]] - base, trace.errors[slot]
        state.wholes[_PATTERN, lane] = 4 * state.wholes[_PATTERN, lane] + 2 * (value == base) + (value == other)
    store(state.size.inputs, _OWN_SIZES + 2 * sibling, abs(load16(here, 0)) + 0.5)
    store(state.size.inputs, _OWN_SIZES + 2 * sibling + 1, abs(load16(error, 0)) + 0.5)
    for each in (here, second, third, error):
        store(each, 0, load16(each, 0) * gain)


@inline
def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))


@inline
def _predict(state: _State, in_space: bool, step: int, tune: np.ndarray) -> None:
    """Each lane's offset from its base, and the level: log2 of the error to expect."""
    inputs, sizes, singles = state.value.inputs, state.size.inputs, state.singles
    if in_space:
        store(inputs, _MIDDLE, _weighted_mean(inputs, singles))
    else:
        store(inputs, _MIDDLE, _median(simd.fill16(0.0), load16(inputs, 0), load16(inputs, 1)))
    lag = load16(singles, _LAG)
    stride = _median(load16(singles, _STEPS), load16(singles, _STEPS + 1), load16(singles, _STEPS + 2))
    store(inputs, _STRIDE, lag + stride)
    store(inputs, _AVERAGE, lag + load16(singles, _DRIFT))
    store(inputs, _LAST_ERROR, load16(singles, _ERRORS))
    offset = regression.predict(state.value)
    store(singles, _OFFSET, offset)

    least = load16(singles, _UNIT) * 0.5
    errors = spread = least
    for neighbor in range(1, NEIGHBORS):
        errors = errors + abs(load16(singles, _ERRORS + neighbor))
        spread = spread + abs(load16(inputs, neighbor - 1) - offset)
    store(sizes, _NEAREST_ERROR, abs(load16(singles, _ERRORS)) + least)
    store(sizes, _NEAR_ERRORS, errors)
    store(sizes, _SPREAD, spread)
    store(sizes, _LEAP, abs(offset) + least)
    store(sizes, _GAP, abs(load16(sizes, _GAP)) + 2.0**-10)
    rate = max(1 / max(step, 1), tune[4])
    for row in range(len(sizes)):
        size, mean = simd.rough_log2(load16(sizes, row)), load16(singles, _MEANS + row)
        mean = mean + (size - mean) * rate
        store(singles, _MEANS + row, mean)
        store(sizes, row, size - mean)
    store(singles, _LEVEL, clamp(load16(singles, _USUAL_LEVEL) + regression.predict(state.size), 60.0))


@inline
def _weighted_mean(inputs: np.ndarray, singles: np.ndarray) -> Vector:
    nearest = load16(singles, _WEIGHTS) + 2.0**-10
    total, weights = simd.fill16(0.0), simd.fill16(1.0)
    for neighbor in range(1, NEIGHBORS):
        weight = nearest / (load16(singles, _WEIGHTS + neighbor) + 2.0**-10)
        total, weights = total + weight * load16(inputs, neighbor - 1), weights + weight
    return total / weights


@inline
def _choose_contexts(
    mixer: Mixer, state: _State, sources: _Sources, settings: Settings, start: int, active: int
) -> None:
    (near, _), own, first, second, _ = sources
    singles, wholes = state.singles, state.wholes
    for lane in range(active):
        slot = np.uint64(start + lane)
        prediction = state.doubles[_BASE, lane] + np.float64(singles[_OFFSET, lane])
        prediction = min(max(prediction, settings.low), settings.high)
        state.doubles[_PREDICTION, lane] = prediction
        level, scaled, nearest = np.float64(singles[_LEVEL, lane]), prediction, own.values[near[slot, 0]]
        if settings.least < LIMIT:
            reach = abs(prediction) + np.float64(simd.rough_exp2(simd.fill4(level))[0]) * 4
            unit = unit_at(
                min(reach, max(-settings.low, settings.high)), settings.radix, settings.least, wholes[_UNITS, lane]
            )
            wholes[_UNITS, lane] = singles[_UNIT, lane] = unit
            level -= np.float64(simd.rough_log2(simd.fill4(unit))[0])
            scaled, nearest = prediction / unit, nearest / unit
        center = np.floor(scaled + 0.5)
        quarters = min(max(np.int64(np.floor(level * 4)), -8), 4 * _MAX_SHIFT)
        shift = max(quarters >> 2, 0)
        wholes[_CENTER, lane], wholes[_SHIFT, lane] = center, shift
        phase = min(max(np.int64((scaled - center + 0.5) * 8), 0), 7) if shift == 0 else 0
        phase = 8 if center <= settings.low else 9 if center >= settings.high else phase
        one = np.int64(first.tokens[slot]) if len(first.tokens) else 0
        two = np.int64(second.tokens[slot]) if len(second.tokens) else 0
        token = np.int64(own.tokens[near[slot, 0]])
        choose(mixer, lane, 0, (quarters + 8 if shift == 0 else 12 + (quarters & 3)) * PHASES + phase)
        choose(mixer, lane, 1, token * SYMBOLS + np.int64(own.tokens[near[slot, 1]]))
        choose(mixer, lane, 2, one * SYMBOLS + ((quarters + 8) >> 1 & 31))
        choose(mixer, lane, 3, two * SYMBOLS + one)
        choose(
            mixer, lane, 4, wholes[_PATTERN, lane] * SYMBOLS + symbol_of(np.int64(nearest) - np.int64(center), shift)
        )


@inline
def _code_step(
    coder: RangeCoder,
    mixer: Mixer,
    state: _State,
    sources: _Sources,
    settings: Settings,
    values: np.ndarray,
    rows: np.ndarray,
    start: int,
    active: int,
) -> None:
    near, own = sources.neighbors.slots, sources.own
    _, _, singles, doubles, wholes = state
    for lane in range(active):
        slot = np.uint64(start + lane)
        first, second = np.int64(own.values[near[slot, 0]]), np.int64(own.values[near[slot, 1]])
        guess = Guess(
            wholes[_CENTER, lane],
            wholes[_UNITS, lane],
            wholes[_SHIFT, lane],
            settings.radix,
            settings.least,
            first,
            second,
        )
        value, symbol = code_value(coder, mixer, lane, guess, values[rows[slot]])
        real = np.float64(value)
        values[rows[slot]], own.values[slot], own.tokens[slot] = value, real, symbol
        singles[_ERROR, lane] = own.errors[slot] = real - doubles[_PREDICTION, lane] if start else 0.0
        singles[_LEARNS, lane] = symbol <= ESCAPE
        singles[_LAG, lane], doubles[_PREVIOUS, lane] = real - doubles[_PREVIOUS, lane], real


@inline
def _learn(state: _State, fading: float, step: int, tune: np.ndarray) -> None:
    singles = state.singles
    moved = load16(singles, _LAG)
    store(singles, _STEPS + step % 3, moved)
    store(singles, _DRIFT, (load16(singles, _DRIFT) - moved) * tune[5])

    error, level, learns = load16(singles, _ERROR), load16(singles, _LEVEL), load16(singles, _LEARNS)
    least = load16(singles, _UNIT) * tune[6]
    expected = simd.rough_exp2(level) + least
    # Large errors count for less, as they would under a heavy-tailed distribution.
    regression.observe(state.value, error, learns / simd.sqrt(expected * expected * tune[7] + error * error))
    size, usual = simd.rough_log2(abs(error) + least), load16(singles, _USUAL_LEVEL)
    regression.observe(state.size, size - level, learns)
    store(singles, _USUAL_LEVEL, usual + (size - usual) * learns * max(1 / (step + 1), tune[4]))
    if step % _REFIT_STEPS == 0:
        regression.refit(state.value, tune[8], fading)
        regression.refit(state.size, tune[9], tune[10])
