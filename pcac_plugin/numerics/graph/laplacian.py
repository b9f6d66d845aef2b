"""The Laplacian on which a signal is smoothest, by eqs. 14 to 18 of Peng and Gao (spec/paper.md).

Written in the edge weights w, eq. 15 has the solution w[i, j] = max(0, u[i] + u[j] - cost[i, j]), where cost is
the squared difference of the signal times alpha ||L|| / (2 beta), and u holds one number a node. Given which edges
are present, u solves a linear system; so the solver takes Newton steps on the set of edges, about three a solve.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inner, kernel

MAX_ROUNDS = 8  # of eqs. 15 and 17; the paper sets no limit
TOLERANCE = 0.01  # lambda in eq. 18
PARAMETER_RANGE = 2.0**-20, 2.0**20  # of alpha and beta; within it, no pivot can round to zero

_MAX_STEPS = 64  # of Newton: only a bound on the time, in case the set of edges cycles
_STEP_TOLERANCE = 2.0**-9  # relative, of the trace and the norm


class _SolverArrays(NamedTuple):
    differences: np.ndarray  # (n, n) squared, less the least of them
    system: np.ndarray  # (n, n)
    potentials: np.ndarray  # (n, 1): u
    denoised: np.ndarray  # (n, channels): y
    solution: np.ndarray  # (n, channels)


def learn_weights(
    signals: np.ndarray, alpha: float, beta: float, tolerance: float = TOLERANCE, max_rounds: int = MAX_ROUNDS
) -> np.ndarray:
    """Edge weights (B, n, n) for signals (B, n, channels) on n >= 2 nodes. Each matrix sums to n."""
    count, size, channels = signals.shape
    weights = np.empty((count, size, size))
    arrays = _SolverArrays(*(np.empty((size, width)) for width in (size, size, 1, channels, channels)))
    _learn(
        np.array(signals, np.float64, order="C"),
        float(alpha),
        float(beta),
        float(tolerance),
        max_rounds,
        weights,
        arrays,
    )
    return weights


@kernel
def _learn(
    signals: np.ndarray,
    alpha: float,
    beta: float,
    tolerance: float,
    max_rounds: int,
    all_weights: np.ndarray,
    arrays: _SolverArrays,
) -> None:
    count, size, channels = signals.shape
    for block in range(count):
        signal, weights = signals[block], all_weights[block]
        for i in range(size):
            for j in range(size):
                weights[i, j] = 0.0 if i == j else 1.0
            for channel in range(channels):
                arrays.denoised[i, channel] = signal[i, channel]
        norm = math.sqrt(size)
        for _ in range(max_rounds):
            _measure_differences(arrays.denoised, arrays.differences)
            norm = _fit_weights(weights, norm, alpha / (2 * beta), arrays)
            if _denoise(signal, weights, alpha, arrays) < tolerance * tolerance:
                break


@inner
def _measure_differences(signal: np.ndarray, differences: np.ndarray) -> None:
    """The weights have a fixed sum, so taking the least difference from all changes nothing but the rounding."""
    size, channels = signal.shape
    least = math.inf
    for i in range(size):
        differences[i, i] = 0.0
        for j in range(i):
            square = 0.0
            for channel in range(channels):
                step = signal[i, channel] - signal[j, channel]
                square += step * step
            differences[i, j] = differences[j, i] = square
            least = min(least, square)
    for i in range(size):
        for j in range(size):
            differences[i, j] -= least


@inner
def _fit_weights(weights: np.ndarray, norm: float, ratio: float, arrays: _SolverArrays) -> float:
    """Eq. 15, starting from the edges of `weights` and a guess at ||L||. Returns ||L||."""
    size = len(weights)
    for _ in range(_MAX_STEPS):
        contrast, guess = ratio * norm, norm
        _solve_potentials(weights, contrast, arrays)
        trace, squares = _weights_from_potentials(weights, contrast, arrays)
        scale = size / trace
        norm = math.sqrt(squares) * scale
        if abs(scale - 1) < _STEP_TOLERANCE and abs(norm - guess) < _STEP_TOLERANCE * norm:
            break
    for i in range(size):
        for j in range(size):
            weights[i, j] *= scale
    return norm


@inner
def _solve_potentials(weights: np.ndarray, contrast: float, arrays: _SolverArrays) -> None:
    size = len(weights)
    for i in range(size):
        edges, costs = 0.0, 0.0
        for j in range(size):
            present = 1.0 if weights[i, j] > 0 else 0.0
            arrays.system[i, j] = present - 2 / size
            edges += present
            costs += present * min(contrast * arrays.differences[i, j], 2.0 * size)  # dearer edges are all absent
        arrays.system[i, i] += edges + 2
        arrays.potentials[i, 0] = costs + 1
    _solve(arrays.system, arrays.potentials)


@inner
def _weights_from_potentials(weights: np.ndarray, contrast: float, arrays: _SolverArrays) -> tuple[float, float]:
    """Returns the Laplacian's trace and the sum of its squared elements."""
    size, potentials = len(weights), arrays.potentials
    trace, squares = 0.0, 0.0
    for i in range(size):
        degree, row_squares = 0.0, 0.0
        for j in range(size):
            cost = min(contrast * arrays.differences[i, j], 2.0 * size)
            weight = 0.0 if i == j else max(potentials[i, 0] + potentials[j, 0] - cost, 0.0)
            weights[i, j] = weight
            degree += weight
            row_squares += weight * weight
        trace += degree
        squares += row_squares + degree * degree
    return trace, squares


@inner
def _denoise(signal: np.ndarray, weights: np.ndarray, alpha: float, arrays: _SolverArrays) -> float:
    """Eq. 17. Returns the square of how far y moved."""
    size, channels = signal.shape
    for i in range(size):
        degree = 0.0
        for j in range(size):
            arrays.system[i, j] = -alpha * weights[i, j]
            degree += weights[i, j]
        arrays.system[i, i] = 1 + alpha * degree
        for channel in range(channels):
            arrays.solution[i, channel] = signal[i, channel]
    _solve(arrays.system, arrays.solution)
    moved = 0.0
    for i in range(size):
        for channel in range(channels):
            step = arrays.solution[i, channel] - arrays.denoised[i, channel]
            moved += step * step
            arrays.denoised[i, channel] = arrays.solution[i, channel]
    return moved


@inner
def _solve(system: np.ndarray, values: np.ndarray) -> None:
    """Gaussian elimination in place, on the upper triangle of a positive definite matrix."""
    size, channels = values.shape
    for k in range(size):
        for i in range(k + 1, size):
            factor = system[k, i] / system[k, k]
            for j in range(np.uint64(i), np.uint64(size)):  # unsigned indices need no test for wrapping round
                system[i, j] -= factor * system[k, j]
            for channel in range(channels):
                values[i, channel] -= factor * values[k, channel]
    for k in range(size - 1, -1, -1):
        for channel in range(channels):
            values[k, channel] /= system[k, k]
            for i in range(k):
                values[i, channel] -= system[i, k] * values[k, channel]
