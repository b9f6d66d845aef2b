"""`learn_laplacian`: the paper's graph learning on its own, with a choice of solver."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pcac_plugin.numerics.graph.laplacian import MAX_ROUNDS, PARAMETER_RANGE, TOLERANCE, learn_weights
from pcac_plugin.runtime import lazy

MAX_NODES = {"fast": 2048, "cvxpy": 256}

_VALUE_LIMIT = 1e100


def learn_laplacian(
    signal: ArrayLike,
    alpha: float = 10.0,
    beta: float = 5.0,
    *,
    solver: str = "fast",
    tolerance: float = TOLERANCE,
    max_rounds: int = MAX_ROUNDS,
) -> np.ndarray:
    """The (n, n) Laplacian that Peng and Gao (ACM MM 2024) learn from a signal x of shape (n,) or (n, channels).

    It minimises ||x - y||^2 + alpha tr(y' L y) + beta ||L||_F over Laplacians of trace n (eq. 14), by turns in L
    (eq. 15) and in y (eq. 17), until y moves by less than `tolerance`. `max_rounds=1` solves eq. 15 for y = x.
    `solver` is "fast", which the bitstream uses, or "cvxpy", which states eq. 15 as the paper writes it.
    """
    x = _checked_signal(signal, solver)
    check_parameters(alpha, beta)
    if max_rounds < 1 or not tolerance >= 0:
        raise ValueError(f"max_rounds must be at least 1 and tolerance at least 0, not {max_rounds} and {tolerance}")
    if solver == "fast":
        weights = learn_weights(x[None], alpha, beta, tolerance, int(max_rounds))[0]
        return np.diag(weights.sum(axis=1)) - weights
    y = x
    for _ in range(max_rounds):
        laplacian = _solve_with_cvxpy(y, alpha, beta)
        y, previous = np.linalg.solve(np.eye(len(x)) + alpha * laplacian, x), y
        if np.linalg.norm(y - previous) < tolerance:
            break
    return laplacian


def check_parameters(alpha: float, beta: float) -> None:
    """Raise ValueError unless the solver can work with both."""
    low, high = PARAMETER_RANGE
    for name, value in ("alpha", alpha), ("beta", beta):
        if not low <= value <= high:
            raise ValueError(f"{name} must be from {low:.2g} to {high:.2g}, not {value:g}")


def _checked_signal(signal: ArrayLike, solver: str) -> np.ndarray:
    if solver not in MAX_NODES:
        raise ValueError(f"solver must be one of {tuple(MAX_NODES)}, not {solver!r}")
    x = np.asarray(signal)
    if x.dtype.kind not in "biuf" or x.ndim not in (1, 2) or x.size == 0:
        raise ValueError(f"the signal must be real numbers of shape (n,) or (n, channels), not {x.dtype} {x.shape}")
    if not 2 <= len(x) <= MAX_NODES[solver]:
        raise ValueError(f"the {solver} solver takes signals on 2 to {MAX_NODES[solver]} nodes, not {len(x)}")
    x = x.astype(np.float64).reshape(len(x), -1)
    if not np.abs(x).max() <= _VALUE_LIMIT:
        raise ValueError(f"the signal must be finite, and no larger than {_VALUE_LIMIT:g}")
    return x - x.mean(axis=0)  # L ignores a constant, and the solvers are more accurate without it


def _solve_with_cvxpy(y: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    cvxpy = lazy.load("cvxpy", extra="cvxpy")
    size = len(y)
    laplacian = cvxpy.Variable((size, size), symmetric=True)
    problem = cvxpy.Problem(
        cvxpy.Minimize(alpha * cvxpy.trace(y.T @ laplacian @ y) + beta * cvxpy.norm(laplacian, "fro")),
        [cvxpy.trace(laplacian) == size, cvxpy.upper_tri(laplacian) <= 0, laplacian @ np.ones(size) == 0],
    )
    problem.solve(solver=cvxpy.CLARABEL)
    if laplacian.value is None:
        raise ValueError(f"cvxpy ended as {problem.status!r}; scale the signal down, or use solver='fast'")
    return np.asarray(laplacian.value)
