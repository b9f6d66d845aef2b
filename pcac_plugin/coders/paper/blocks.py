"""Section 3.2: blocks of non-reference points, and their learned graph Fourier transforms (spec/paper.md)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.paper.references import References, squared_distance
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.graph.eigen import diagonalize
from pcac_plugin.numerics.graph.laplacian import learn_weights
from pcac_plugin.numerics.jit import kernel

MAX_BLOCK_POINTS = 32  # a basis costs their cube, and larger blocks gain nothing
SIGNAL_SCALE = 1 / 32  # of the predictions that a Laplacian is learned from
GEOMETRY_WEIGHT = 2.0**-10  # of the geometric Laplacian that settles the basis where eigenvalues repeat

_BATCH_BLOCKS = 256
_SOFTENING = 2.0**-8  # added to squared distances over r, so that coincident points have a finite weight
_LEAST_SHIFT = 2.0**-20  # of the constant vector's eigenvalue, so that it is the lowest even in a matrix of zeros


class Blocks(NamedTuple):
    """Points laid out block after block. A block's coefficients take the same slots as its points."""

    rows: np.ndarray
    sizes: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes


class BlockBases(NamedTuple):
    """The transforms of some blocks of one size."""

    slots: np.ndarray  # (B, n) indices into Blocks.rows
    vectors: np.ndarray  # (B, n, n) eigenvectors in columns, by ascending frequency


def find_blocks(points: np.ndarray, references: References) -> Blocks:
    """The other points, grouped by their nearest reference."""
    rows = np.delete(np.arange(len(points)), references.rows)
    owners = references.nearest[rows, 0]
    sizes = np.bincount(owners)
    return split_blocks(points, Blocks(rows[np.argsort(owners, kind="stable")], sizes[sizes > 0]), MAX_BLOCK_POINTS)


def split_blocks(points: np.ndarray, blocks: Blocks, limit: int) -> Blocks:
    """Cut each block across its widest axis, as a k-d tree would, into the fewest pieces of at most `limit` points."""
    while blocks.sizes.max(initial=0) > limit:
        rows, sizes = blocks
        members, pieces = points[rows], -(-sizes // limit)
        extents = np.maximum.reduceat(members, blocks.starts) - np.minimum.reduceat(members, blocks.starts)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        along = members[np.arange(len(rows)), extents.argmax(axis=1)[owners]] * (pieces > 1)[owners]
        first = sizes * (pieces // 2) // pieces
        halves = np.stack([first, sizes - first], axis=1).ravel()
        blocks = Blocks(rows[np.lexsort((along, owners))], halves[halves > 0])
    return blocks


def learn_bases(
    points: np.ndarray, prediction: np.ndarray, blocks: Blocks, wanted: np.ndarray, lossy: LossyColor
) -> Iterator[BlockBases]:
    """The transforms of the blocks in the mask `wanted`, in batches."""
    for size in np.unique(blocks.sizes[wanted]):
        starts = blocks.starts[wanted & (blocks.sizes == size)]
        for first in range(0, len(starts), _BATCH_BLOCKS):
            slots = starts[first : first + _BATCH_BLOCKS, None] + np.arange(size)
            rows = blocks.rows[slots]
            yield BlockBases(slots, fourier_bases(points[rows], prediction[rows], lossy))


def fourier_bases(points: np.ndarray, predictions: np.ndarray, lossy: LossyColor) -> np.ndarray:
    """Eq. 4's A (B, n, n), for blocks whose points and predicted colours are both (B, n, 3)."""
    count, size, _ = points.shape
    if size == 1:
        return np.ones((count, 1, 1), np.float32)
    weights = learn_weights(predictions * SIGNAL_SCALE, lossy.alpha, lossy.beta)
    _to_matrices(weights, points, lossy.r * lossy.r, GEOMETRY_WEIGHT, np.empty((size, size)))
    return diagonalize(weights.astype(np.float32))[1]


def analyze(vectors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Eq. 19. Only an encoder needs it, so the order of the sums is free."""
    return vectors.transpose(0, 2, 1).astype(np.float64) @ residuals


def synthesize(vectors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The inverse transform, summed from the lowest frequency up."""
    residuals = np.zeros_like(coefficients)
    _synthesize(vectors, coefficients, residuals)
    return residuals


@kernel
def _synthesize(vectors: np.ndarray, coefficients: np.ndarray, residuals: np.ndarray) -> None:
    count, size, channels = coefficients.shape
    for block in range(count):
        for k in range(size):
            for channel in range(channels):
                if coefficients[block, k, channel] != 0:
                    for i in range(size):
                        residuals[block, i, channel] += (
                            np.float64(vectors[block, i, k]) * coefficients[block, k, channel]
                        )


@kernel
def _to_matrices(
    all_weights: np.ndarray, points: np.ndarray, r_squared: float, geometry_weight: float, closeness: np.ndarray
) -> None:
    """Replace learned edge weights by a matrix with the eigenvectors of their Laplacian, in the same order.

    A learned graph is often close to the complete one, which would use up float32's precision. So that part, which
    only shifts eigenvalues, is taken away, and the constant vector's eigenvalue is moved below all the others.
    """
    count, size, _ = all_weights.shape
    for block in range(count):
        matrix, total, squares = all_weights[block], 0.0, 0.0
        for i in range(size):
            for j in range(i):
                square = squared_distance(points[block], i, j) / r_squared + _SOFTENING
                closeness[i, j] = closeness[j, i] = 1 / (square * math.sqrt(square))
                total += closeness[i, j]
        complete, gain = (1 + geometry_weight) / (size - 1), geometry_weight * size / (2 * total)
        for i in range(size):
            diagonal = 0.0
            for j in range(size):
                if i != j:
                    matrix[i, j] = complete - (matrix[i, j] + gain * closeness[i, j])
                    diagonal -= matrix[i, j]
                    squares += matrix[i, j] * matrix[i, j]
            matrix[i, i] = diagonal
            squares += diagonal * diagonal
        shift = (math.sqrt(squares) + _LEAST_SHIFT) / size
        for i in range(size):
            for j in range(size):
                matrix[i, j] -= shift
