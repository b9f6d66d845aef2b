"""Fill cells with voxels: score every voxel of every cell, and keep the best (spec/upsampling.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.upsampling.grid import BASIS_BITS, TERMS, CellGrid
from pcac_plugin.coders.upsampling.keys import X_STRIDE, Y_STRIDE, from_keys, to_keys
from pcac_plugin.coders.upsampling.nearest_voxels import mean_square_distance
from pcac_plugin.coders.upsampling.network import Upsampler
from pcac_plugin.coders.upsampling.windows import Windows
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks.inference import UNIT
from pcac_plugin.runtime.properties import cached_property

_BATCH_CELLS = 1024
_RAMP = 72  # enough that a cut has no more holes than the rest of the surface
_LEAN_GAIN = 0.25  # one per cent more voxels changes the ratio of the two errors by about four
MOST_LEAN = 0.05
_ALWAYS, _NEVER = np.iinfo(np.int32).max, np.iinfo(np.int32).min


class Filling:
    """The cells with these ascending keys, about to be filled with voxels up to `last_voxel`."""

    def __init__(self, cells: np.ndarray, grid: CellGrid, last_voxel: np.ndarray, upsampler: Upsampler) -> None:
        self._cells, self._grid, self._last_voxel, self._upsampler = cells, grid, last_voxel, upsampler
        places = from_keys(cells)
        first_voxels = grid.first_voxels(places)
        self._first_voxels, self._widths = to_keys(first_voxels), np.ascontiguousarray(grid.widths(places))
        self._spans = np.minimum(self._widths, last_voxel + 1 - first_voxels, order="C")  # up to the last voxel
        self._volumes = self._spans[:, 0] * self._spans[:, 1] * self._spans[:, 2]
        self.candidate_count = int(self._volumes.sum())

    def voxels_like(self, truth: np.ndarray) -> np.ndarray:
        """About as many voxels as those with these keys, where cells are not thin.

        More voxels bring the truth nearer to them, and them farther from the truth. Only the worse of the two is
        scored, so the count leans a little to even them out.
        """
        is_thin = self._scores[1]
        count, thin = len(truth), self._cells[is_thin]
        if len(thin):
            cells = to_keys(self._grid.cells_of(from_keys(truth)))
            count += len(thin) - int((thin.take(np.searchsorted(thin, cells), mode="clip") == cells).sum())
        least, most = len(self._cells), len(thin) + int(self._volumes[~is_thin].sum())
        voxels = self.voxels(min(max(count, least), most))
        there, back = mean_square_distance(truth, voxels), mean_square_distance(voxels, truth)
        lean = np.clip(_LEAN_GAIN * np.log(there / back), -MOST_LEAN, MOST_LEAN) if there and back else 0
        return self.voxels(min(max(round(len(voxels) * (1 + lean)), least), most))

    def voxels(self, count: int) -> np.ndarray:
        """The ascending keys of `count` voxels, which must be at least one a cell and at most all candidates."""
        scores = self._scores[0]
        threshold = np.partition(scores, -count)[-count]
        chosen = scores > threshold
        chosen[np.flatnonzero(scores == threshold)[: count - np.count_nonzero(chosen)]] = True
        keys = np.empty(count + 1, np.int64)
        _list_chosen(chosen, self._first_voxels, self._spans, keys)
        return np.sort(keys[:count])

    @cached_property
    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of all candidates, and which cells are thin: such a cell gets only its middle voxel."""
        count, upsampler = len(self._cells), self._upsampler
        windows = Windows(self._cells, self._grid, self._last_voxel, upsampler.neighbors)
        scores, is_thin = np.empty(self.candidate_count, np.int32), np.empty(count, bool)
        inputs, partial_sums = upsampler.new_inputs(min(count, _BATCH_CELLS)), np.empty(TERMS**2 + TERMS, np.int64)
        later_scores = scores
        for first in range(0, count, _BATCH_CELLS):
            batch = slice(first, min(first + _BATCH_CELLS, count))
            rows = np.arange(batch.start, batch.stop)
            poses, is_thin[batch] = windows.inputs(rows, inputs)
            coefficients = upsampler.coefficients(inputs, poses)
            _raise_towards_cuts(coefficients, windows.cuts(rows) == UNIT)
            cells = self._widths[batch], self._spans[batch], is_thin[batch]
            _score(coefficients, upsampler.basis, *cells, partial_sums, later_scores)
            later_scores = later_scores[self._volumes[batch].sum() :]
        return scores, is_thin


def _raise_towards_cuts(coefficients: np.ndarray, touches: np.ndarray) -> None:
    """The network sees one side of a cut, and its doubt would leave a crack. A ramp thickens the surface there."""
    coefficients[:, 0] += _RAMP * touches.sum(axis=(1, 2))
    coefficients[:, [TERMS**2, TERMS, 1]] += _RAMP * (touches[:, :, 1].astype(int) - touches[:, :, 0])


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
