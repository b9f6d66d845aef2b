"""A linear predictor for each lane, fitted by least squares to the lane's recent past (spec/numbers.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.columns.records import WorkingState, array, per_lane
from pcac_plugin.coders.columns.vectors import clamp
from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import Vector, load16, store

MAX_INPUTS = 14
FIRST_STEPS = 64  # a predictor's regressions learn from all of these, at any pace
RIDGE = 8.0

_SCALE_RIDGE = 32.0
_BATCH = 16  # observations between refits, each of which costs as much as several steps
_LIMIT = 4096.0  # on weights and weighted inputs, so that no sum can overflow
_FLOOR = 2.0**-20  # keeps fading sums away from the slow subnormal numbers
_DAMPING = 1 + 2.0**-10  # of the diagonal, so that inputs that are nearly equal do not get huge weights


class Regression(WorkingState):
    input_count = array(np.int64)
    observations = array(np.int64)  # counted by `learn_in_batches`
    inputs = per_lane(np.float32, MAX_INPUTS)
    weights = per_lane(np.float32, MAX_INPUTS)
    gradient = per_lane(np.float32, MAX_INPUTS)  # sums of input times residual since the last refit
    products = per_lane(np.float32, MAX_INPUTS, MAX_INPUTS)  # fading sums of input times input: the lower triangle
    factors = per_lane(np.float32, MAX_INPUTS, MAX_INPUTS)  # of L D L': L below the diagonal, 1 / D on it, L D above


class Regressions(NamedTuple):
    """Those of a predictor."""

    main: Regression  # predicts the value
    local: Regression  # the same, from the last few rows alone
    scale: Regression  # predicts log2 of the residual's size


def new_regression(size: int) -> Regression:
    model = Regression.zeros()
    model.input_count = size
    return model


@inline
def predict(model: Regression, input_count: int) -> Vector:
    """The count is the model's own. Where it is a constant, the compiler unrolls the loop."""
    total = simd.fill16(0.0)
    for row in range(input_count):
        total = total + load16(model.weights, row) * load16(model.inputs, row)
    return total


@inline
def learn_in_batches(
    models: Regressions, residual: Vector, trust: Vector, scale_residual: Vector, learns: Vector, fading: float
) -> None:
    """Let the main and scale regressions observe a step, and refit them if a batch is full."""
    observe(models.main, residual, trust)
    observe(models.scale, scale_residual, learns)
    models.main.observations += 1
    if models.main.observations % _BATCH == 0:
        refit(models.main, RIDGE, fading)
        refit(models.scale, _SCALE_RIDGE, fading)


@inner
def observe(model: Regression, residual: Vector, trust: Vector) -> None:
    """Add the inputs and their prediction's residual, both multiplied by `trust`. The inputs are overwritten."""
    observe_few(model, model.input_count, residual, trust)


@inline
def observe_few(model: Regression, input_count: int, residual: Vector, trust: Vector) -> None:
    """`observe`, to be unrolled for a small, constant count."""
    inputs, gradient, products = model.inputs, model.gradient, model.products
    residual = clamp(residual * trust, _LIMIT)
    for row in range(input_count):
        value = clamp(load16(inputs, row) * trust, _LIMIT)
        store(inputs, row, value)
        store(gradient, row, load16(gradient, row) + value * residual)
        for column in range(row + 1):
            store(products, (row, column), load16(products, (row, column)) + value * load16(inputs, column))


@inner
def refit(model: Regression, ridge: float, fading: float) -> None:
    """Take one Newton step, by an L D L' factorisation, and let the past fade."""
    refit_few(model, model.input_count, ridge, fading)


@inline
def refit_few(model: Regression, size: int, ridge: float, fading: float) -> None:
    """`refit`, to be unrolled for a small, constant size."""
    weights, gradient, products, factors = model.weights, model.gradient, model.products, model.factors
    for row in range(size):
        step = load16(gradient, row)
        for column in range(row + 1):
            entry = load16(products, (row, column))
            store(products, (row, column), entry * fading + _FLOOR)
            if column == row:
                entry = entry * _DAMPING + ridge
            for earlier in range(column):
                entry = entry - load16(factors, (earlier, row)) * load16(factors, (column, earlier))
            if column == row:
                store(factors, (row, row), 1.0 / simd.maximum(entry, ridge))
            else:
                ratio = entry * load16(factors, (column, column))
                store(factors, (column, row), entry)
                store(factors, (row, column), ratio)
                step = step - ratio * load16(gradient, column)
        store(gradient, row, step)
    for row in range(size - 1, -1, -1):
        step = load16(gradient, row) * load16(factors, (row, row))
        for later in range(size - 1, row, -1):
            step = step - load16(factors, (later, row)) * load16(gradient, later)
        store(gradient, row, step)
        store(weights, row, clamp(load16(weights, row) + step, _LIMIT))
    for row in range(size):
        store(gradient, row, simd.fill16(0.0))
