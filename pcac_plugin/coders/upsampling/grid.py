"""A grid of cells over voxels, with any step, and what the network is told about it (spec/upsampling.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.networks.inference import UNIT

STEP_UNIT = 256  # steps are whole numbers of 256ths of a voxel
WIDEST = 8  # voxels along the side of a cell
TERMS = 4  # of the basis along each axis: a cubic can hold a sharp ridge at any place and slant
BASIS_BITS = 8  # fractional bits of a basis value
WINDOW_REACH = 2
WINDOW_SIDE = 2 * WINDOW_REACH + 1
WINDOW_CELLS = WINDOW_SIDE**3
AXIS_INPUTS = 9
INPUTS = 160  # the window, the three axes, the whole grid, and zeros up to a multiple of the kernels' width

_BORDER_REACHES = np.array([0, 1, 3])
_MIRRORED_AXIS_INPUTS = np.array([3, 4, 5, 0, 1, 2, 8, 7, 6])
_MOST_DENSITY = 4  # voxels for each square voxel of cell face; a surface has about 1


class CellGrid(NamedTuple):
    """Along each axis, a voxel belongs to the cell that holds its centre. So widths differ by up to one voxel."""

    step: int  # in STEP_UNITs, from one voxel to WIDEST

    def cells_of(self, voxels: np.ndarray) -> np.ndarray:
        return (voxels * STEP_UNIT + STEP_UNIT // 2) // self.step

    def first_voxels(self, cells: np.ndarray) -> np.ndarray:
        return (cells * self.step + STEP_UNIT // 2 - 1) // STEP_UNIT

    def widths(self, cells: np.ndarray) -> np.ndarray:
        return self.first_voxels(cells + 1) - self.first_voxels(cells)

    @property
    def widest(self) -> int:
        return -(-self.step // STEP_UNIT)

    def axis_inputs(self, low: int, high: int) -> np.ndarray:
        """For each cell from `low` to `high`: whether the chunk ends near it, and how wide it and its neighbours are.

        The surface may go on in the next chunk, so the network must not take an empty cell there for its edge.
        """
        cells = np.arange(low, high + 1)[:, None]
        near_ends = np.hstack([cells - low <= _BORDER_REACHES, high - cells <= _BORDER_REACHES])
        excess = self.widths(cells + np.array([-1, 0, 1])) * STEP_UNIT - self.step
        return np.hstack([near_ends * UNIT, excess * (UNIT // STEP_UNIT)]).astype(np.int16)

    def shared_inputs(self, cell_count: int, voxel_count: int) -> np.ndarray:
        """The step, its inverse and the density of voxels, each scaled to be near 1."""
        step = UNIT * self.step // (4 * STEP_UNIT)
        inverse = UNIT * 4 * STEP_UNIT // self.step
        density = min(UNIT * voxel_count * STEP_UNIT**2 // (cell_count * self.step**2), UNIT * _MOST_DENSITY)
        return np.array([step, inverse, 4 * (density - UNIT)], np.int16)


def mirrored_inputs(x: int, y: int, z: int) -> np.ndarray:
    """Where each input is once the axes with a sign of -1 are reversed."""
    places = np.arange(INPUTS)
    places[:WINDOW_CELLS] = np.arange(WINDOW_CELLS).reshape((WINDOW_SIDE,) * 3)[::x, ::y, ::z].ravel()
    for axis in np.flatnonzero(np.array([x, y, z]) < 0):
        start = WINDOW_CELLS + axis * AXIS_INPUTS
        places[start : start + AXIS_INPUTS] = start + _MIRRORED_AXIS_INPUTS
    return places
