"""Sixteen linear predictors side by side, each fitted by least squares to its own recent past (spec/numbers.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics import simd
from pcac_plugin.numerics.jit import inline, inner
from pcac_plugin.numerics.simd import LANES, Vector

_LIMIT = 4096.0  # on weights and weighted inputs, so that no sum can overflow
_TRACE = 2.0**-20  # keeps fading sums away from the slow subnormal numbers
_DAMPING = 1 + 2.0**-10


class Regression(NamedTuple):
    """Float32 arrays whose last axis is the lane."""

    inputs: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray  # sums of input times error since the last refit
    products: np.ndarray  # fading sums of input times input: the lower triangle
    factors: np.ndarray  # scratch for `refit`


def new_regression(size: int) -> Regression:
    block = simd.aligned_zeros((3 + 2 * size, size, LANES))
    return Regression(block[0], block[1], block[2], block[3 : 3 + size], block[3 + size :])


@inline
def clamp(vector: Vector, limit: float) -> Vector:
    return simd.minimum(simd.maximum(vector, -limit), limit)


@inner
def predict(model: Regression) -> Vector:
    total = simd.fill16(0.0)
    for row in range(len(model.inputs)):
        total = total + simd.load16(model.weights, row) * simd.load16(model.inputs, row)
    return total


@inner
def observe(model: Regression, error: Vector, trust: Vector) -> None:
    """Add the inputs and their prediction's error, both multiplied by `trust`. The inputs are overwritten."""
    inputs, _, gradient, products, _ = model
    error = clamp(error * trust, _LIMIT)
    for row in range(len(inputs)):
        value = clamp(simd.load16(inputs, row) * trust, _LIMIT)
        simd.store(inputs, row, value)
        simd.store(gradient, row, simd.load16(gradient, row) + value * error)
        for column in range(row + 1):
            at = row, column
            simd.store(products, at, simd.load16(products, at) + value * simd.load16(inputs, column))


@inner
def refit(model: Regression, ridge: float, fading: float) -> None:
    """Take one Newton step, by an LDL' factorisation, and let the past fade."""
    _, weights, gradient, products, factors = model
    size = len(weights)
    for row in range(size):  # L goes below the diagonal of `factors`, 1 / D on it and L D above it
        step = simd.load16(gradient, row)
        for column in range(row + 1):
            entry = simd.load16(products, (row, column))
            simd.store(products, (row, column), entry * fading + _TRACE)
            if column == row:
                entry = entry * _DAMPING + ridge
            for earlier in range(column):
                entry = entry - simd.load16(factors, (earlier, row)) * simd.load16(factors, (column, earlier))
            if column == row:
                simd.store(factors, (row, row), 1.0 / simd.maximum(entry, ridge))
            else:
                ratio = entry * simd.load16(factors, (column, column))
                simd.store(factors, (column, row), entry)
                simd.store(factors, (row, column), ratio)
                step = step - ratio * simd.load16(gradient, column)
        simd.store(gradient, row, step)
    for row in range(size - 1, -1, -1):
        step = simd.load16(gradient, row) * simd.load16(factors, (row, row))
        for later in range(size - 1, row, -1):
            step = step - simd.load16(factors, (later, row)) * simd.load16(gradient, later)
        simd.store(gradient, row, step)
        simd.store(weights, row, clamp(simd.load16(weights, row) + step, _LIMIT))
    for row in range(size):
        simd.store(gradient, row, simd.fill16(0.0))
