"""The quick coder's predictions of each value and of its residual's scale (spec/paces.md, "Predict").

These are the thorough predictor's three regressions, with fewer inputs. The two large ones learn from few of the rows.
"""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.columns import regression
from pcac_plugin.coders.columns.context import MAX_REFERENCES
from pcac_plugin.coders.columns.neighbors import OWN_SLOT, gather_neighbor
from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.regression import FIRST_STEPS, Regressions, new_regression
from pcac_plugin.coders.columns.settings import PredictorSettings
from pcac_plugin.coders.columns.vectors import clamp, difference, is_zero, median
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import inline
from pcac_plugin.numerics.simd import LANES, Vector, load16, rough_log2, store

_NEIGHBORS = 4
# The main regression's inputs. The last are two for each reference.
_SECOND, _THIRD, _BLEND, _TREND, _LOCAL, _CHANGES = range(6)
_MAIN_INPUTS = _CHANGES + 2 * MAX_REFERENCES
# The scale regression's inputs, which are sizes. The last are the references' residuals.
_NEAREST_MISS, _OTHER_MISSES, _SPREAD, _JUMP, _REFERENCE_MISSES = range(5)
_SCALE_INPUTS = _REFERENCE_MISSES + MAX_REFERENCES

_SPACING = 17  # after the first steps, the large regressions learn from one in so many: a prime
_FADING = 1 - 2.0**-5
_LEAST_MEAN_RATE = 2.0**-5
_MAX_LOG_SCALE = 60.0
_LEAST_RESIDUAL = 0.375  # in units


class QuickPrediction(WorkingState):
    """The state of each lane's predictor."""

    local_fading = array(np.float64)  # 0 if there is no local regression
    gains = array(np.float32, MAX_REFERENCES)
    low = per_lane(np.float64)
    high = per_lane(np.float64)
    usual_log_scale = per_lane(np.float32)
    input_means = per_lane(np.float32, _SCALE_INPUTS)

    # What is known of the step's rows.
    neighbors = per_lane(np.float64, _NEIGHBORS)  # their values, scaled by the guide. The first is the base.
    match = per_lane(np.float64)  # the first neighbour's value as it is
    neighbor_residuals = per_lane(np.float32, _NEIGHBORS)
    other_here = per_lane(np.float64)  # a reference column, or the guide, at the row
    other_near = per_lane(np.float64, 2)  # the same at the first neighbours
    repeats = per_lane(np.float32)  # bits that say which of these values are equal

    # What is predicted for them, and what they turn out to be.
    offset = per_lane(np.float32)  # from the base
    log_scale = per_lane(np.float32)
    unit = per_lane(np.float32)  # the spacing of values as large as the prediction
    value = per_lane(np.float64)


def new_predictor(settings: PredictorSettings) -> tuple[QuickPrediction, Regressions]:
    state, main = QuickPrediction.zeros(), new_regression(_MAIN_INPUTS)
    state.local_fading = 1 - 2.0**-settings.local_memory
    state.gains[: len(settings.gains)] = [2.0**gain for gain in settings.gains]
    state.low[:], state.high[:] = settings.low, settings.high
    state.usual_log_scale[:], state.unit[:] = settings.log_scale, 1
    main.weights[_TREND] = settings.extrapolates
    return state, Regressions(main, new_regression(MAX_REFERENCES), new_regression(_SCALE_INPUTS))


@inline
def read_neighbors(
    state: QuickPrediction, values: np.ndarray, residuals: np.ndarray, slots: np.ndarray, start: int
) -> None:
    for neighbor in range(_NEIGHBORS):
        gather_neighbor(state.neighbors[neighbor], values, slots, neighbor, start)
        gather_neighbor(state.neighbor_residuals[neighbor], residuals, slots, neighbor, start)
    for lane in range(LANES):
        state.match[lane] = state.neighbors[0, lane]
    store(state.repeats, 0, is_zero(difference(state.neighbors[1], state.match)))


@inline
def set_reference_inputs(
    state: QuickPrediction,
    models: Regressions,
    index: int,
    values: np.ndarray,
    residuals: np.ndarray,
    slots: np.ndarray,
    start: int,
) -> None:
    """The inputs that come from a reference column. Without one, whose arrays are then empty, they are zeros."""
    change = earlier_change = miss = simd.fill16(0.0)
    if len(values):
        gather_neighbor(state.other_here, values, slots, OWN_SLOT, start)
        for neighbor in range(2):
            gather_neighbor(state.other_near[neighbor], values, slots, neighbor, start)
        change = difference(state.other_here, state.other_near[0])
        earlier_change, miss = difference(state.other_near[1], state.other_near[0]), abs(load16(residuals, start))
    store(state.repeats, 0, load16(state.repeats, 0) * 2.0 + is_zero(change))
    store(models.local.inputs, index, change * state.gains[index])
    store(models.main.inputs, _CHANGES + 2 * index, change * state.gains[index])
    store(models.main.inputs, _CHANGES + 2 * index + 1, earlier_change * state.gains[index])
    store(models.scale.inputs, _REFERENCE_MISSES + index, miss)


@inline
def predict(state: QuickPrediction, models: Regressions, step: int) -> None:
    """Set `offset` and `log_scale`, once the references' inputs are set."""
    inputs, base = models.main.inputs, state.neighbors[0]
    second, third = difference(state.neighbors[1], base), difference(state.neighbors[2], base)
    store(inputs, _SECOND, second)
    store(inputs, _THIRD, third)
    store(inputs, _BLEND, median(simd.fill16(0.0), second, third))
    store(inputs, _TREND, median(-second, second - third, third - difference(state.neighbors[3], base)))
    store(inputs, _LOCAL, regression.predict(models.local, MAX_REFERENCES))
    offset = regression.predict(models.main, _MAIN_INPUTS)
    offset = simd.minimum(simd.maximum(offset, difference(state.low, base)), difference(state.high, base))
    store(state.offset, 0, offset)

    sizes, misses = models.scale.inputs, state.neighbor_residuals
    store(sizes, _NEAREST_MISS, abs(load16(misses, 0)))
    store(sizes, _OTHER_MISSES, abs(load16(misses, 1)) + abs(load16(misses, 2)) + abs(load16(misses, 3)))
    store(sizes, _SPREAD, abs(second - offset) + abs(third - offset))
    store(sizes, _JUMP, abs(offset))
    rate = max(1 / max(step, 1), _LEAST_MEAN_RATE)
    for row in range(_SCALE_INPUTS):
        log_size, mean = rough_log2(load16(sizes, row) + 0.5), load16(state.input_means, row)
        mean = mean + (log_size - mean) * rate
        store(state.input_means, row, mean)
        store(sizes, row, log_size - mean)
    log_scale = load16(state.usual_log_scale, 0) + regression.predict(models.scale, _SCALE_INPUTS)
    store(state.log_scale, 0, clamp(log_scale, _MAX_LOG_SCALE))


@inline
def learn(state: QuickPrediction, models: Regressions, learns: Vector, step: int) -> Vector:
    """Learn from `value` in the lanes where `learns` is 1, and return the residuals."""
    change, log_scale = difference(state.value, state.neighbors[0]), load16(state.log_scale, 0)
    residual, least = change - load16(state.offset, 0), load16(state.unit, 0) * _LEAST_RESIDUAL
    log_size, usual = rough_log2(abs(residual) + least), load16(state.usual_log_scale, 0)
    store(state.usual_log_scale, 0, usual + (log_size - usual) * learns * max(1 / (step + 1), _LEAST_MEAN_RATE))
    trust = learns / ((simd.rough_exp2(log_scale) + least) * 2.0 + abs(residual))
    if state.local_fading:
        regression.observe_few(models.local, MAX_REFERENCES, change - load16(models.main.inputs, _LOCAL), trust)
        regression.refit_few(models.local, MAX_REFERENCES, regression.RIDGE, state.local_fading)
    if step < FIRST_STEPS or step % _SPACING == 0:
        regression.learn_in_batches(models, residual, trust, log_size - log_scale, learns, _FADING)
    return residual
