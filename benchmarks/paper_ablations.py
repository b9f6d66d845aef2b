"""Methods B to E of the paper's table 2: octree or k-d tree blocks, each predicted from the points coded before it.

They share the paper profile's Laplacian learning, quantiser and entropy coder.
"""

from __future__ import annotations

from unittest import mock

import numpy as np
from sklearn.neighbors import BallTree

from pcac_plugin.coders.paper import blocks as blocks_module
from pcac_plugin.coders.paper.blocks import MAX_BLOCK_POINTS, Blocks, analyze, split_blocks, synthesize
from pcac_plugin.coders.paper.coder import to_rgb, to_ycbcr
from pcac_plugin.coders.paper.references import inverse_distance_weights, morton_codes
from pcac_plugin.coders.paper.symbols import SymbolCoder
from pcac_plugin.container.header import LossyColor

_CANDIDATES = 48


def octree_blocks(points: np.ndarray, side: int) -> Blocks:
    """The occupied cubes of `side` voxels, in Morton order, under the profile's cap on block size."""
    codes = morton_codes(points.astype(np.int64) // side)
    cubes = Blocks(np.argsort(codes, kind="stable"), np.unique(codes, return_counts=True)[1])
    return split_blocks(points, cubes, MAX_BLOCK_POINTS)


def kd_tree_blocks(points: np.ndarray, leaf_points: int) -> Blocks:
    """The leaves of a k-d tree, in the tree's order."""
    return split_blocks(points, Blocks(np.arange(len(points)), np.array([len(points)])), leaf_points)


class SequentialCoder:
    """Codes blocks one after another, predicting by eq. 1 from the three nearest points of earlier blocks."""

    def __init__(self, points: np.ndarray, blocks: Blocks) -> None:
        self._points, self._blocks = points[blocks.rows], blocks
        self._nearest, self._weights = _earlier_neighbors(self._points, np.repeat(blocks.starts, blocks.sizes))

    def encode(self, rgb: np.ndarray, lossy: LossyColor, transform: bool) -> tuple[bytes, np.ndarray]:
        """The stream, and the RGB that it decodes to."""
        coder = SymbolCoder(len(rgb))
        decoded = self._code(coder, to_ycbcr(rgb[self._blocks.rows]), lossy, transform)
        return coder.finish(), decoded

    def decode(self, data: bytes, lossy: LossyColor, transform: bool) -> np.ndarray:
        """RGB in 0..255."""
        return self._code(SymbolCoder(len(self._points), data), np.zeros_like(self._points), lossy, transform)

    def _code(self, coder: SymbolCoder, colors: np.ndarray, lossy: LossyColor, transform: bool) -> np.ndarray:
        decoded = np.zeros_like(colors)
        with mock.patch.object(blocks_module, "diagonalize", np.linalg.eigh):  # quicker for one matrix at a time
            for start, size in zip(self._blocks.starts, self._blocks.sizes, strict=True):
                block = slice(start, start + size)
                prediction = np.einsum("nk,nkc->nc", self._weights[block], decoded[self._nearest[block]])[None]
                vectors = np.eye(size, dtype=np.float32)[None]
                if transform:
                    vectors = blocks_module.fourier_bases(self._points[None, block], prediction, lossy)
                values = analyze(vectors, colors[block] - prediction)[0] / lossy.q
                coefficients = coder.code_coefficients(values, np.array([size])) * lossy.q
                decoded[block] = prediction + synthesize(np.ascontiguousarray(vectors), coefficients[None])
        return to_rgb(decoded)[np.argsort(self._blocks.rows)]


def _earlier_neighbors(points: np.ndarray, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point i, its three nearest among the first coded[i], and their weights. Zero weights if none."""
    distances, rows = BallTree(points).query(points, min(_CANDIDATES, len(points)))
    distances[rows >= coded[:, None]] = np.inf
    best = np.argsort(distances, axis=1, kind="stable")[:, :3]
    distances, rows = np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)
    unsettled = np.flatnonzero(np.isinf(distances[:, 2]) & (coded >= 3))
    for count in np.unique(coded[unsettled]):
        these = unsettled[coded[unsettled] == count]
        squares = sum((points[these, axis, None] - points[:count, axis]) ** 2 for axis in range(3))
        three = np.argpartition(squares, 2, axis=1)[:, :3]
        rows[these] = np.take_along_axis(three, np.take_along_axis(squares, three, 1).argsort(axis=1), 1)
        distances[these] = np.sqrt(np.take_along_axis(squares, rows[these], 1))
    weights, found = np.zeros_like(distances), np.isfinite(distances[:, 0])
    weights[found] = inverse_distance_weights(distances[found])
    return rows, weights
