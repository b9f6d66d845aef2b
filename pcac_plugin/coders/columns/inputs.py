"""What the predictive coder knows before each step, and the two predictions that it makes of it (spec/numbers.md).

One regression predicts the value, as an offset from the first neighbour's. A small local one may correct it from the
last few rows alone, which follows a scanner's ray as it turns. A third predicts the level: log2 of the error's size.
Every array here is [row, lane].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns import regression
from pcac_plugin.coders.columns.lanes import NEIGHBORS, Neighbors, Trace
from pcac_plugin.coders.columns.regression import Regression, clamp, new_regression
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.gather import difference, gather
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, load16, store

# Inputs of the value's regression, after the differences between neighbours. Each sibling adds three.
_MIDDLE, _STRIDE, _LAST_ERROR, _OWN_INPUTS = range(NEIGHBORS - 1, NEIGHBORS + 3)
# Inputs of the level's regression. Each sibling adds two.
_NEAREST_ERROR, _NEAR_ERRORS, _SPREAD, _LEAP, _GAP, _OWN_SIZES = range(6)

# Rows of `singles`.
OFFSET, LEVEL, UNIT, FRACTION, PATTERN, LEARNS, _USUAL_LEVEL, _SLOW, _ERRORS = range(9)
_MEANS = _ERRORS + NEIGHBORS
# Rows of `doubles`. The neighbours' values come first, so the first row is the base.
BASE, FIRST, SECOND, VALUE, LOW, HIGH, _HERE, _THERE, _OTHER = 0, *range(NEIGHBORS, NEIGHBORS + 8)

_REFIT_STEPS = 16
_RIDGE, _LEVEL_RIDGE, _FADING = 8.0, 32.0, 1 - 2.0**-6
_MEAN_RATE = 2.0**-5
_MAX_RATIO = 2.0**20
_NEAR = 2.0**-10


class Sources(NamedTuple):
    neighbors: Neighbors
    own: Trace
    siblings: tuple[Trace, ...]  # MAX_SIBLINGS of them, empty if there are fewer
    gains: tuple[float, ...]  # bring a sibling's differences to about the size of the column's own
    guide: np.ndarray  # float64 by slot, which the values are taken to be in proportion to; or empty


class Lanes(NamedTuple):
    value: Regression
    local: Regression
    level: Regression
    singles: np.ndarray
    doubles: np.ndarray
    local_fading: float  # 0 if the local regression is not used


def new_lanes(siblings: int, low: int, high: int, level: int, memory: int, strides: bool) -> Lanes:
    sizes = _OWN_SIZES + 2 * siblings
    singles, doubles = simd.aligned_zeros((_MEANS + sizes, LANES)), simd.aligned_zeros((_OTHER + 1, LANES), np.float64)
    singles[_USUAL_LEVEL], singles[UNIT], doubles[LOW], doubles[HIGH] = level, 1, low, high
    value, local, size = map(new_regression, (_OWN_INPUTS + 3 * siblings, 1 + siblings, sizes))
    value.weights[_STRIDE] = strides
    return Lanes(value, local, size, singles, doubles, 1 - 2.0**-memory)


@inline
def same(difference: Vector) -> Vector:
    """1 where it is zero, else 0."""
    return simd.where_less(0.0, abs(difference), 0.0, 1.0)


@inline
def predict(lanes: Lanes, sources: Sources, start: int, step: int) -> None:
    """Set OFFSET, LEVEL and PATTERN for the slots from `start`."""
    _read_neighbors(lanes, sources, start)
    for sibling in range((len(lanes.level.inputs) - _OWN_SIZES) // 2):
        _read_sibling(lanes, sources, sibling, start)
    offset, doubles = regression.predict(lanes.value), lanes.doubles
    store(lanes.singles, _SLOW, offset)
    if lanes.local_fading:
        store(lanes.local.inputs, 0, offset)
        offset = offset + regression.predict(lanes.local)
    offset = simd.maximum(offset, difference(doubles, LOW, doubles, BASE))
    store(lanes.singles, OFFSET, simd.minimum(offset, difference(doubles, HIGH, doubles, BASE)))
    _predict_level(lanes, step)


@inline
def _read_neighbors(lanes: Lanes, sources: Sources, start: int) -> None:
    (near, distances), own, guide = sources.neighbors, sources.own, sources.guide
    inputs, singles, doubles = lanes.value.inputs, lanes.singles, lanes.doubles
    for neighbor in range(NEIGHBORS):
        gather(doubles, neighbor, own.values, near, (neighbor, start))
        gather(singles, _ERRORS + neighbor, own.errors, near, (neighbor, start))
    for lane in range(LANES):
        doubles[FIRST, lane], doubles[SECOND, lane] = doubles[0, lane], doubles[1, lane]
    store(singles, PATTERN, same(difference(doubles, 1, doubles, 0)))
    store(lanes.level.inputs, _GAP, load16(distances, (0, start)) if len(distances) else simd.fill16(0.0))
    if len(guide):
        _carry(lanes, guide, near, start)
    for neighbor in range(1, NEIGHBORS):
        store(inputs, neighbor - 1, difference(doubles, neighbor, doubles, BASE))
    second, third, fourth = load16(inputs, 0), load16(inputs, 1), load16(inputs, 2)
    store(inputs, _STRIDE, _median(-second, second - third, third - fourth))
    store(inputs, _LAST_ERROR, load16(singles, _ERRORS))
    if len(distances):
        store(inputs, _MIDDLE, _weighted_mean(inputs, distances, start))
    else:
        store(inputs, _MIDDLE, _median(simd.fill16(0.0), second, third))


@inline
def _carry(lanes: Lanes, guide: np.ndarray, near: np.ndarray, start: int) -> None:
    """Scale the neighbours' values by the guide: along a sensor's rays, say, from their ranges to this point's."""
    doubles = lanes.doubles
    for lane in range(LANES):
        lanes.level.inputs[_GAP, lane] = doubles[_HERE, lane] = guide[np.uint64(start + lane)]
    for neighbor in range(NEIGHBORS):
        gather(doubles, _THERE, guide, near, (neighbor, start))
        for lane in range(LANES):
            ratio = doubles[_HERE, lane] / doubles[_THERE, lane] if doubles[_THERE, lane] != 0 else 1.0
            doubles[neighbor, lane] *= ratio if 0 <= ratio < _MAX_RATIO else 1.0


@inline
def _read_sibling(lanes: Lanes, sources: Sources, sibling: int, start: int) -> None:
    trace, near = sources.siblings[sibling], sources.neighbors.slots
    inputs, singles, doubles, gain = lanes.value.inputs, lanes.singles, lanes.doubles, sources.gains[sibling]
    gather(doubles, _HERE, trace.values, near, (NEIGHBORS, start))
    gather(doubles, _THERE, trace.values, near, (0, start))
    gather(doubles, _OTHER, trace.values, near, (1, start))
    change, second = difference(doubles, _HERE, doubles, _THERE), difference(doubles, _OTHER, doubles, _THERE)
    repeats = same(change) * 2.0 + same(difference(doubles, _HERE, doubles, _OTHER))
    store(singles, PATTERN, load16(singles, PATTERN) * 4.0 + repeats)
    gather(doubles, _OTHER, trace.values, near, (2, start))
    error, row = load16(trace.errors, start), _OWN_INPUTS + 3 * sibling
    store(inputs, row, change * gain)
    store(inputs, row + 1, second * gain)
    store(inputs, row + 2, difference(doubles, _OTHER, doubles, _THERE) * gain)
    store(lanes.local.inputs, 1 + sibling, change * gain)
    store(lanes.level.inputs, _OWN_SIZES + 2 * sibling, abs(change) + 0.5)
    store(lanes.level.inputs, _OWN_SIZES + 2 * sibling + 1, abs(error) + 0.5)


@inline
def _predict_level(lanes: Lanes, step: int) -> None:
    inputs, sizes, singles = lanes.value.inputs, lanes.level.inputs, lanes.singles
    offset, least = load16(singles, OFFSET), load16(singles, UNIT) * 0.5
    errors = spread = least
    for neighbor in range(1, NEIGHBORS):
        errors = errors + abs(load16(singles, _ERRORS + neighbor))
        spread = spread + abs(load16(inputs, neighbor - 1) - offset)
    store(sizes, _NEAREST_ERROR, abs(load16(singles, _ERRORS)) + least)
    store(sizes, _NEAR_ERRORS, errors)
    store(sizes, _SPREAD, spread)
    store(sizes, _LEAP, abs(offset) + least)
    store(sizes, _GAP, abs(load16(sizes, _GAP)) + _NEAR)
    rate = max(1 / max(step, 1), _MEAN_RATE)
    for row in range(len(sizes)):
        size, mean = simd.rough_log2(load16(sizes, row)), load16(singles, _MEANS + row)
        mean = mean + (size - mean) * rate
        store(singles, _MEANS + row, mean)
        store(sizes, row, size - mean)
    store(singles, LEVEL, clamp(load16(singles, _USUAL_LEVEL) + regression.predict(lanes.level), 60.0))


@inline
def learn(lanes: Lanes, step: int) -> Vector:
    """Learn from VALUE, in the lanes where LEARNS is 1, and return the errors."""
    singles, doubles = lanes.singles, lanes.doubles
    if step == 0:
        return simd.fill16(0.0)
    change = difference(doubles, VALUE, doubles, BASE)
    error, level, learns = change - load16(singles, OFFSET), load16(singles, LEVEL), load16(singles, LEARNS)
    least = load16(singles, UNIT) * 0.375
    expected = (simd.rough_exp2(level) + least) * 2.0
    _observe(lanes.value, change - load16(singles, _SLOW), expected, learns)
    if lanes.local_fading:
        _observe(lanes.local, error, expected, learns)
        regression.refit(lanes.local, _RIDGE, lanes.local_fading)
    size, usual = simd.rough_log2(abs(error) + least), load16(singles, _USUAL_LEVEL)
    regression.observe(lanes.level, size - level, learns)
    store(singles, _USUAL_LEVEL, usual + (size - usual) * learns * max(1 / (step + 1), _MEAN_RATE))
    if step % _REFIT_STEPS == 0:
        regression.refit(lanes.value, _RIDGE, _FADING)
        regression.refit(lanes.level, _LEVEL_RIDGE, _FADING)
    return error


@inline
def _observe(model: Regression, error: Vector, expected: Vector, learns: Vector) -> None:
    """Large errors count for less, as they would under a heavy-tailed distribution."""
    regression.observe(model, error, learns / simd.sqrt(expected * expected + error * error))


@inline
def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))


@inline
def _weighted_mean(inputs: np.ndarray, distances: np.ndarray, start: int) -> Vector:
    nearest = load16(distances, (0, start)) + _NEAR
    total, weights = simd.fill16(0.0), simd.fill16(1.0)
    for neighbor in range(1, NEIGHBORS):
        weight = nearest / (load16(distances, (neighbor, start)) + _NEAR)
        total, weights = total + weight * load16(inputs, neighbor - 1), weights + weight
    return total / weights
