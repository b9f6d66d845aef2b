"""Eigenvectors of many small symmetric matrices, the same to the bit everywhere (spec/graph.md).

Jacobi rotations run on 16 matrices at once, one in each vector lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.jit import inline, inner, kernel
from pcac_plugin.numerics.memory import aligned_zeros
from pcac_plugin.numerics.simd import LANES, Vector, fill16, load16, maximum, sqrt, store, total, where_less

MAX_SWEEPS = 12  # a bound on the time; the rotations usually end well before
TOLERANCE = 2.0**-12  # of the largest diagonal element: smaller off-diagonal elements count as zero
_LEAST_ROOT = 1e-30  # so that no lane divides zero by zero


class EigenBatch(NamedTuple):
    """16 eigenproblems, with the lane as the last axis."""

    matrix: np.ndarray  # [i, j]; once solved, its diagonal holds the eigenvalues
    vectors: np.ndarray  # [k, i] the eigenvector of matrix[k, k]
    ranks: np.ndarray  # [k] its place by ascending eigenvalue


def new_batch(size: int) -> EigenBatch:
    """Room for matrices of up to `size` rows."""
    shape = size, size, LANES
    return EigenBatch(aligned_zeros(shape), aligned_zeros(shape), np.zeros((size, LANES), np.int32))


def diagonalize(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues (B, n) and eigenvectors in columns (B, n, n) of float32 matrices (B, n, n)."""
    count, size, _ = matrices.shape
    values, vectors = np.empty((count, size), np.float32), np.empty((count, size, size), np.float32)
    _diagonalize(np.ascontiguousarray(matrices, np.float32), values, vectors, new_batch(size))
    return values, vectors


@kernel
def _diagonalize(matrices: np.ndarray, values: np.ndarray, vectors: np.ndarray, batch: EigenBatch) -> None:
    matrix, basis, ranks = batch
    count, size, _ = matrices.shape
    for first in range(0, count, LANES):
        for lane in range(LANES):
            for i in range(size):
                for j in range(size):
                    matrix[i, j, lane] = matrices[min(first + lane, count - 1), i, j]
        solve(batch, size)
        for lane in range(min(LANES, count - first)):
            for k in range(size):
                values[first + lane, ranks[k, lane]] = matrix[k, k, lane]
                for i in range(size):
                    vectors[first + lane, i, ranks[k, lane]] = basis[k, i, lane]


@inner
def solve(batch: EigenBatch, size: int) -> None:
    """Diagonalise the first `size` rows and columns of the batch's matrices, in place."""
    matrix, basis, ranks = batch
    largest = fill16(0)
    for i in range(size):
        largest = maximum(abs(load16(matrix, (i, i))), largest)
        for j in range(size):
            store(basis, (i, j), fill16(1 if i == j else 0))
    for _ in range(MAX_SWEEPS):
        rotated = False
        for diagonal in range(size):  # the pairs of one anti-diagonal share no row, so their latencies overlap
            for p in range(size):
                q = diagonal - p if diagonal >= p else diagonal - p + size
                if p < q:
                    rotated |= _rotate(matrix, basis, size, p, q, largest * TOLERANCE)
        if not rotated:
            break
    for k in range(size):
        value, rank = load16(matrix, (k, k)), fill16(0)
        for j in range(size):
            other = load16(matrix, (j, j))
            rank = rank + (where_less(value, other, 0, 1) if j < k else where_less(other, value, 1, 0))
        store(ranks, k, rank)


@inline
def _rotate(matrix: np.ndarray, basis: np.ndarray, size: int, p: int, q: int, negligible: Vector) -> bool:
    """Make element (p, q) zero in the lanes where it is not negligible, and tell whether there were any."""
    pp, qq, pq = load16(matrix, (p, p)), load16(matrix, (q, q)), load16(matrix, (p, q))
    if total(where_less(negligible, abs(pq), 1, 0)) == 0:
        return False
    gap = (qq - pp) * 0.5
    root = maximum(sqrt(gap * gap + pq * pq), _LEAST_ROOT)
    tangent = where_less(negligible, abs(pq), pq / where_less(gap, 0, gap - root, gap + root), 0)
    cosine = 1 / sqrt(tangent * tangent + 1)
    sine = tangent * cosine
    for k in range(size):
        a, b = load16(matrix, (p, k)), load16(matrix, (q, k))
        a, b = cosine * a - sine * b, sine * a + cosine * b
        store(matrix, (p, k), a)
        store(matrix, (q, k), b)
        store(matrix, (k, p), a)
        store(matrix, (k, q), b)
        a, b = load16(basis, (p, k)), load16(basis, (q, k))
        store(basis, (p, k), cosine * a - sine * b)
        store(basis, (q, k), sine * a + cosine * b)
    store(matrix, (p, p), pp - tangent * pq)
    store(matrix, (q, q), qq + tangent * pq)
    store(matrix, (p, q), where_less(negligible, abs(pq), 0, pq))
    store(matrix, (q, p), where_less(negligible, abs(pq), 0, pq))
    return True
