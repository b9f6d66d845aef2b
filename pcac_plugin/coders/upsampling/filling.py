"""Fill cells with voxels: score every voxel of every cell, and keep the best (spec/upsampling.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.upsampling import network
from pcac_plugin.coders.upsampling.grid import BASIS_BITS, TERMS, CellGrid
from pcac_plugin.coders.upsampling.keys import X_STRIDE, Y_STRIDE, from_keys, to_keys
from pcac_plugin.numerics.jit import kernel

_FEWEST_IN_SURFACE = 12  # cells in a window: a line has 5, the corner of a sheet 9 and its edge 15
_ALWAYS, _NEVER = np.iinfo(np.int32).max, np.iinfo(np.int32).min


class Filling:
    """The cells with these ascending keys, about to be filled with voxels up to `last_voxel`."""

    def __init__(self, cells: np.ndarray, grid: CellGrid, last_voxel: np.ndarray) -> None:
        self._cells, self._grid, self._windows = cells, grid, network.windows_of(cells)
        places = from_keys(cells)
        is_lonely = self._windows.sum(axis=1, dtype=np.uint8) < _FEWEST_IN_SURFACE
        self._is_thin = is_lonely & ~_may_be_cut(places, grid.cells_of(last_voxel))  # gets only its middle voxel
        first_voxels = grid.first_voxels(places)
        self._first_voxels, self._widths = to_keys(first_voxels), np.ascontiguousarray(grid.widths(places))
        self._spans = np.minimum(self._widths, last_voxel + 1 - first_voxels, order="C")  # up to the last voxel
        self.candidate_count = int(self._spans.prod(axis=1).sum())

    def count_for(self, truth: np.ndarray) -> int:
        """How many voxels give the density of those with these keys, where cells are not thin."""
        count, thin = len(truth), self._cells[self._is_thin]
        if len(thin):
            cells = to_keys(self._grid.cells_of(from_keys(truth)))
            count += len(thin) - int((thin.take(np.searchsorted(thin, cells), mode="clip") == cells).sum())
        room = len(thin) + int(self._spans[~self._is_thin].prod(axis=1).sum())
        return min(max(int(count), len(self._cells)), room, len(truth))

    def voxels(self, count: int, ensemble: network.Ensemble) -> np.ndarray:
        """The ascending keys of `count` voxels, which must be at least one a cell and at most all candidates."""
        coefficients = network.coefficients(ensemble, self._cells, self._windows, self._grid, count)
        scores, partial_sums = np.empty(self.candidate_count, np.int32), np.empty(TERMS**2 + TERMS, np.int64)
        _score(coefficients, ensemble.basis, self._widths, self._spans, self._is_thin, partial_sums, scores)
        threshold = np.partition(scores, -count)[-count]
        chosen = scores > threshold
        chosen[np.flatnonzero(scores == threshold)[: count - np.count_nonzero(chosen)]] = True
        keys = np.empty(count + 1, np.int64)
        _list_chosen(chosen, self._first_voxels, self._spans, keys)
        return np.sort(keys[:count])


def _may_be_cut(places: np.ndarray, last_cell: np.ndarray) -> np.ndarray:
    """Which cells are by a side of the chunk that is not the cloud's. Their neighbours may be in the next chunk."""
    low, high = places.min(axis=0), places.max(axis=0)
    return (((places <= low + 1) & (low > 0)) | ((places >= high - 1) & (high < last_cell))).any(axis=1)


@kernel
def _score(
    coefficients: np.ndarray,
    basis: np.ndarray,
    widths: np.ndarray,
    spans: np.ndarray,
    is_thin: np.ndarray,
    partial_sums: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each cell's voxels in raster order. The sum over three axes' terms is taken one axis at a time."""
    plane, line, at = partial_sums[: TERMS**2], partial_sums[TERMS**2 :], 0
    for cell in range(len(widths)):
        x_width, y_width, z_width = widths[cell, 0], widths[cell, 1], widths[cell, 2]
        x_span, y_span, z_span = spans[cell, 0], spans[cell, 1], spans[cell, 2]
        first = best = at
        for x in range(x_span):
            for rest in range(TERMS**2):
                total = 0
                for term in range(TERMS):
                    total += coefficients[cell, term * TERMS**2 + rest] * basis[x_width - 1, x, term]
                plane[rest] = total
            for y in range(y_span):
                for rest in range(TERMS):
                    total = 0
                    for term in range(TERMS):
                        total += plane[term * TERMS + rest] * basis[y_width - 1, y, term]
                    line[rest] = total
                for z in range(z_span):
                    total = 0
                    for term in range(TERMS):
                        total += line[term] * basis[z_width - 1, z, term]
                    scores[at] = min(max(total >> 3 * BASIS_BITS, _NEVER + 1), _ALWAYS - 1)
                    best = at if scores[at] > scores[best] else best
                    at += 1
        if is_thin[cell]:
            scores[first:at] = _NEVER
            best = first + (x_span // 2 * y_span + y_span // 2) * z_span + z_span // 2
        scores[best] = _ALWAYS


@kernel
def _list_chosen(chosen: np.ndarray, first_voxels: np.ndarray, spans: np.ndarray, keys: np.ndarray) -> None:
    """Without branches: each candidate is written, and kept by counting it. So `keys` has one place to spare."""
    at = count = 0
    for cell in range(len(spans)):
        for x in range(spans[cell, 0]):
            for y in range(spans[cell, 1]):
                for z in range(spans[cell, 2]):
                    keys[count] = first_voxels[cell] + x * X_STRIDE + y * Y_STRIDE + z
                    count += chosen[at]
                    at += 1
