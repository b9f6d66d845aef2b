"""What the network sees around each cell, turned so that every surface faces much the same way (spec/upsampling.md).

A cube has 48 poses. The network needs to learn only one of them, so a small one can see far.
"""

from __future__ import annotations

import itertools

import numpy as np

from pcac_plugin.coders.upsampling.grid import AXIS_INPUTS, CellGrid
from pcac_plugin.coders.upsampling.keys import from_keys, to_keys, with_end
from pcac_plugin.numerics.jit import inline, kernel
from pcac_plugin.numerics.networks.inference import UNIT

REACH = 4
SIDE = 2 * REACH + 1
OFFSETS = np.indices((SIDE,) * 3).reshape(3, -1).T - REACH
OTHER_INPUTS = 3 * AXIS_INPUTS + 2  # after those of the neighbours

# [pose] the axis of the grid, and the direction on it, of each of the network's axes.
POSE_AXES = np.repeat(list(itertools.permutations(range(3))), 8, axis=0)
POSE_SIGNS = np.tile(list(itertools.product((1, -1), repeat=3)), (6, 1))

_NEAR_REACH = 2  # of the cells that decide the pose, and whether a cell is thin
_NEAR_SQUARE = 7  # less its squared distance, this is the weight of such a cell
_FEWEST_IN_SURFACE = 12  # near cells: a line has 5, the corner of a sheet 9 and its edge 15
_MOMENTS = 11  # the number of near cells; and the weighted sums of 1, x, y, z, xx, yy, zz, yz, xz and xy


def _moment_terms() -> np.ndarray:
    x, y, z = OFFSETS.T
    weights = np.maximum(_NEAR_SQUARE - x * x - y * y - z * z, 0)
    terms = [weights * term for term in (1, x, y, z, x * x, y * y, z * z, y * z, x * z, x * y)]
    return np.column_stack([np.abs(OFFSETS).max(axis=1) <= _NEAR_REACH, *terms]).astype(np.int32)


_MOMENT_TERMS = _moment_terms()
_LINE_STARTS = to_keys(OFFSETS[::SIDE])


class Windows:
    """The cells with these ascending keys, of a cloud that ends at `last_voxel`."""

    def __init__(self, cells: np.ndarray, grid: CellGrid, last_voxel: np.ndarray, neighbors: np.ndarray) -> None:
        """`neighbors` are the offsets, on the network's axes, of the cells that it is shown."""
        self._keys, places = with_end(cells), from_keys(cells)
        low, high, last = places.min(axis=0), places.max(axis=0), grid.cells_of(last_voxel)
        self._planes = np.ascontiguousarray(places - low + np.cumsum([0, *(high - low + 1)[:2]]))
        self._axis_inputs = np.concatenate([grid.axis_inputs(*ends) for ends in zip(low, high, last, strict=True)])
        self._cuts = self._axis_inputs[:, :, 0].copy()
        self._step_inputs = grid.step_inputs()
        strides = np.array([SIDE**2, SIDE, 1])[POSE_AXES] * POSE_SIGNS
        self._shown = (strides @ neighbors.T + SIDE**3 // 2).astype(np.uint16)

    def inputs(self, rows: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Start a row of `inputs` for each of these ascending cells. Returns their poses, and which are thin."""
        poses, near = np.empty((2, len(rows)), np.int64)
        cursors = np.searchsorted(self._keys, self._keys[rows[0]] + _LINE_STARTS)
        scratch = np.zeros(SIDE**3, np.int16), np.zeros(_MOMENTS, np.int32)
        tables = _LINE_STARTS, _MOMENT_TERMS, self._shown
        _look_around(self._keys, rows, cursors, *tables, *scratch, inputs, poses, near)
        planes, start = self._planes[rows], self._shown.shape[1]
        turned = np.take_along_axis(planes, POSE_AXES[poses], axis=1)
        axis_inputs = self._axis_inputs[turned, (POSE_SIGNS[poses] < 0).view(np.int8)]
        inputs[: len(rows), start : start + 3 * AXIS_INPUTS] = axis_inputs.reshape(len(rows), -1)
        inputs[: len(rows), start + 3 * AXIS_INPUTS : start + OTHER_INPUTS] = self._step_inputs
        is_thin = near < _FEWEST_IN_SURFACE
        is_thin[is_thin] = ~self.cuts(rows[is_thin]).any(axis=(1, 2))  # its surface may go on
        return poses, is_thin

    def cuts(self, rows: np.ndarray) -> np.ndarray:
        """[cell, axis, below or above] how near the cell is to another chunk: UNIT if it may touch it."""
        return self._cuts.take(self._planes[rows], axis=0)


@kernel
def _look_around(
    keys: np.ndarray,
    rows: np.ndarray,
    cursors: np.ndarray,
    line_starts: np.ndarray,
    moment_terms: np.ndarray,
    shown: np.ndarray,
    window: np.ndarray,
    moments: np.ndarray,
    inputs: np.ndarray,
    poses: np.ndarray,
    near: np.ndarray,
) -> None:
    """A window is lines along z, each of which is a run of the keys. Each line's cursor only moves forwards."""
    for row in range(len(rows)):
        for spot in range(SIDE**3):
            window[spot] = 0
        for term in range(_MOMENTS):
            moments[term] = 0
        for line in range(len(cursors)):
            first, at = keys[rows[row]] + line_starts[line], np.uint64(cursors[line])
            at += np.uint64(keys[at] < first)  # the usual move, without a branch
            while keys[at] < first:
                at += np.uint64(1)
            cursors[line] = at
            while keys[at] < first + SIDE:
                place = np.uint64(line * SIDE + keys[at] - first)
                window[place] = UNIT
                if moment_terms[place, 0]:
                    for term in range(_MOMENTS):
                        moments[term] += moment_terms[place, term]
                at += np.uint64(1)
        poses[row], near[row] = _pose(moments), moments[0]
        pose = np.uint64(poses[row])
        for neighbor in range(shown.shape[1]):
            inputs[row, neighbor] = window[shown[pose, neighbor]]


@inline
def _pose(moments: np.ndarray) -> int:
    """The axes by their spread, so that the first is nearest the normal; and directions that make it positive."""
    x, y, z = _covariance(moments, 0, 0), _covariance(moments, 1, 1), _covariance(moments, 2, 2)
    first = 0 if x <= min(y, z) else 1 if y <= z else 2
    lower, higher = int(first == 0), 2 - int(first == 2)
    is_swapped = _covariance(moments, higher, higher) < _covariance(moments, lower, lower)
    second, third = (higher, lower) if is_swapped else (lower, higher)
    reversals = 2 * (_covariance(moments, first, second) > 0) + (_covariance(moments, first, third) > 0)
    return 8 * (2 * first + is_swapped) + (7 - reversals if moments[2 + first] < 0 else reversals)


@inline
def _covariance(moments: np.ndarray, a: int, b: int) -> int:
    return moments[1] * moments[5 + a if a == b else 11 - a - b] - moments[2 + a] * moments[2 + b]
