"""Predicts each value of a column, and the scale of its residual, for all lanes at once (spec/numbers.md).

The main regression predicts the value as an offset from the first neighbour's. A small local one may correct that from
the last few rows alone, which follows a scanner's ray as it turns. A third predicts log2 of the residual's size.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns import regression
from pcac_plugin.coders.columns.context import MAX_REFERENCES
from pcac_plugin.coders.columns.history import ColumnHistory
from pcac_plugin.coders.columns.neighbors import NEIGHBORS, OWN_SLOT, gather_neighbor
from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.regression import FIRST_STEPS, MAX_INPUTS, Regressions, new_regression
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.vectors import clamp, difference, is_zero, median
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, load16, store

# The main regression's inputs. First come the other neighbours less the first, and last three for each reference.
_BLEND, _TREND, _NEAREST_RESIDUAL, _MAIN_INPUTS = range(NEIGHBORS - 1, NEIGHBORS + 3)
# The scale regression's inputs, which are sizes. Two for each reference follow.
_NEAREST_MISS, _OTHER_MISSES, _SPREAD, _JUMP, _GAP, _SCALE_INPUTS = range(6)

_LEAN_SPACING = 3  # after the first steps, a lean node's large regressions learn from one step in so many
_FADING = 1 - 2.0**-6  # at each refit, so a lane remembers about a thousand rows
_LEAST_MEAN_RATE = 2.0**-5  # running means are plain means at first, and then follow the last 32 rows
_MAX_LOG_SCALE = 60.0
_LEAST_DISTANCE = 2.0**-10  # added to distances, which may be 0
_LEAST_RESIDUAL = 0.375  # in units: added to residuals, which may be 0


class Prediction(WorkingState):
    """The state of each lane's predictor."""

    reference_count = array(np.int64)
    spacing = array(np.int64)  # the large regressions learn from one step in so many
    local_fading = array(np.float64)  # 0 if there is no local regression
    gains = array(np.float32, MAX_REFERENCES)
    low = per_lane(np.float64)
    high = per_lane(np.float64)
    usual_log_scale = per_lane(np.float32)
    input_means = per_lane(np.float32, MAX_INPUTS)  # of the scale regression
    unit = per_lane(np.float32)  # the spacing of values as large as the last prediction

    # What is known of the step's rows.
    neighbors = per_lane(np.float64, NEIGHBORS)  # their values, scaled by the guide. The first is the base.
    matches = per_lane(np.float64, 2)  # the first two neighbours' values as they are
    neighbor_residuals = per_lane(np.float32, NEIGHBORS)
    other_here = per_lane(np.float64)  # a reference column, or the guide, at the row
    other_near = per_lane(np.float64, 3)  # the same at the first neighbours
    repeats = per_lane(np.float32)  # bits that say which of these values are equal

    # What is predicted for them.
    main_offset = per_lane(np.float32)  # from the base, by the main regression alone
    offset = per_lane(np.float32)
    log_scale = per_lane(np.float32)

    # What they turn out to be.
    value = per_lane(np.float64)
    learns = per_lane(np.float32)  # 0 where the value was coded as a match, else 1


def new_predictor(settings: PredictorSettings, is_lean: bool) -> tuple[Prediction, Regressions]:
    state, references = Prediction.zeros(), len(settings.gains)
    state.reference_count, state.local_fading = references, 1 - 2.0**-settings.local_memory
    state.spacing = _LEAN_SPACING if is_lean else 1
    state.gains[:references] = [2.0**gain for gain in settings.gains]
    state.low[:], state.high[:] = settings.low, settings.high
    state.usual_log_scale[:], state.unit[:] = settings.log_scale, 1
    main = new_regression(_MAIN_INPUTS + 3 * references)
    main.weights[_TREND] = settings.extrapolates
    return state, Regressions(main, new_regression(1 + references), new_regression(_SCALE_INPUTS + 2 * references))


@inline
def read_neighbors(state: Prediction, values: np.ndarray, residuals: np.ndarray, slots: np.ndarray, start: int) -> None:
    """Fetch what the column itself says of the step that starts at this slot."""
    for neighbor in range(NEIGHBORS):
        gather_neighbor(state.neighbors[neighbor], values, slots, neighbor, start)
        gather_neighbor(state.neighbor_residuals[neighbor], residuals, slots, neighbor, start)
    for lane in range(LANES):
        state.matches[0, lane], state.matches[1, lane] = state.neighbors[0, lane], state.neighbors[1, lane]
    store(state.repeats, 0, is_zero(difference(state.neighbors[1], state.neighbors[0])))


@inline
def set_own_inputs(state: Prediction, models: Regressions, distances: np.ndarray, is_guided: bool, start: int) -> None:
    """The inputs that come from the column's own neighbours."""
    inputs, sizes = models.main.inputs, models.scale.inputs
    for neighbor in range(1, NEIGHBORS):
        store(inputs, neighbor - 1, difference(state.neighbors[neighbor], state.neighbors[0]))
    second, third, fourth = load16(inputs, 0), load16(inputs, 1), load16(inputs, 2)
    store(inputs, _TREND, median(-second, second - third, third - fourth))
    store(inputs, _NEAREST_RESIDUAL, load16(state.neighbor_residuals, 0))
    if len(distances):
        store(inputs, _BLEND, _weighted_mean(inputs, distances, start))
        store(sizes, _GAP, load16(distances, (0, start)))
    else:
        store(inputs, _BLEND, median(simd.fill16(0.0), second, third))
        store(sizes, _GAP, simd.fill16(0.0))
    if is_guided:
        for lane in range(LANES):
            sizes[_GAP, lane] = state.other_here[lane]


@inline
def set_reference_inputs(
    state: Prediction, models: Regressions, index: int, reference: ColumnHistory, slots: np.ndarray, start: int
) -> None:
    """The inputs that come from a reference column: how it changes from the neighbours to the row."""
    here, near, gain = state.other_here, state.other_near, state.gains[index]
    gather_neighbor(here, reference.values, slots, OWN_SLOT, start)
    for neighbor in range(len(near)):
        gather_neighbor(near[neighbor], reference.values, slots, neighbor, start)
    change, main_row, scale_row = difference(here, near[0]), _MAIN_INPUTS + 3 * index, _SCALE_INPUTS + 2 * index
    repeats = is_zero(change) * 2.0 + is_zero(difference(here, near[1]))
    store(state.repeats, 0, load16(state.repeats, 0) * 4.0 + repeats)
    store(models.main.inputs, main_row, change * gain)
    store(models.main.inputs, main_row + 1, difference(near[1], near[0]) * gain)
    store(models.main.inputs, main_row + 2, difference(near[2], near[0]) * gain)
    store(models.local.inputs, 1 + index, change * gain)
    store(models.scale.inputs, scale_row, abs(change) + 0.5)
    store(models.scale.inputs, scale_row + 1, abs(load16(reference.residuals, start)) + 0.5)


@inline
def predict(state: Prediction, models: Regressions, step: int) -> None:
    """Set `offset` and `log_scale`, once the inputs are set."""
    offset, base = regression.predict(models.main, models.main.input_count), state.neighbors[0]
    store(state.main_offset, 0, offset)
    if state.local_fading:
        store(models.local.inputs, 0, offset)
        offset = offset + regression.predict(models.local, models.local.input_count)
    offset = simd.minimum(simd.maximum(offset, difference(state.low, base)), difference(state.high, base))
    store(state.offset, 0, offset)

    sizes, half_unit = models.scale.inputs, load16(state.unit, 0) * 0.5
    misses = spread = half_unit
    for neighbor in range(1, NEIGHBORS):
        misses = misses + abs(load16(state.neighbor_residuals, neighbor))
        spread = spread + abs(load16(models.main.inputs, neighbor - 1) - offset)
    store(sizes, _NEAREST_MISS, abs(load16(state.neighbor_residuals, 0)) + half_unit)
    store(sizes, _OTHER_MISSES, misses)
    store(sizes, _SPREAD, spread)
    store(sizes, _JUMP, abs(offset) + half_unit)
    store(sizes, _GAP, abs(load16(sizes, _GAP)) + _LEAST_DISTANCE)
    rate = max(1 / max(step, 1), _LEAST_MEAN_RATE)
    for row in range(models.scale.input_count):
        log_size, mean = simd.rough_log2(load16(sizes, row)), load16(state.input_means, row)
        mean = mean + (log_size - mean) * rate
        store(state.input_means, row, mean)
        store(sizes, row, log_size - mean)
    log_scale = load16(state.usual_log_scale, 0) + regression.predict(models.scale, models.scale.input_count)
    store(state.log_scale, 0, clamp(log_scale, _MAX_LOG_SCALE))


@inline
def learn(state: Prediction, models: Regressions, step: int) -> Vector:
    """Learn from `value`, and return the residuals."""
    change, learns = difference(state.value, state.neighbors[0]), load16(state.learns, 0)
    residual, log_scale = change - load16(state.offset, 0), load16(state.log_scale, 0)
    least = load16(state.unit, 0) * _LEAST_RESIDUAL
    tolerance = (simd.rough_exp2(log_scale) + least) * 2.0
    log_size, usual = simd.rough_log2(abs(residual) + least), load16(state.usual_log_scale, 0)
    store(state.usual_log_scale, 0, usual + (log_size - usual) * learns * max(1 / (step + 1), _LEAST_MEAN_RATE))
    if state.local_fading:
        regression.observe(models.local, residual, _trust(residual, tolerance, learns))
        regression.refit(models.local, regression.RIDGE, state.local_fading)
    if step < FIRST_STEPS or step % state.spacing == 0:
        main_residual = change - load16(state.main_offset, 0)
        trust = _trust(main_residual, tolerance, learns)
        regression.learn_in_batches(models, main_residual, trust, log_size - log_scale, learns, _FADING)
    return residual


@inline
def _trust(residual: Vector, tolerance: Vector, learns: Vector) -> Vector:
    """Large residuals count for less, as they would under a heavy-tailed distribution."""
    return learns / simd.sqrt(tolerance * tolerance + residual * residual)


@inline
def _weighted_mean(inputs: np.ndarray, distances: np.ndarray, start: int) -> Vector:
    """The neighbours' values less the base, weighted by the inverse of their squared distances."""
    nearest = load16(distances, (0, start)) + _LEAST_DISTANCE
    total, weights = simd.fill16(0.0), simd.fill16(1.0)
    for neighbor in range(1, NEIGHBORS):
        weight = nearest / (load16(distances, (neighbor, start)) + _LEAST_DISTANCE)
        total, weights = total + weight * load16(inputs, neighbor - 1), weights + weight
    return total / weights
