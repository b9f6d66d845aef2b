"""A grid of cells over voxels, with any step, and what the network is told about it (spec/upsampling.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.numerics.networks.inference import UNIT

STEP_UNIT = 256  # steps are whole numbers of 256ths of a voxel
WIDEST = 8  # voxels along the side of a cell
TERMS = 4  # of the basis along each axis: a cubic can hold a sharp ridge at any place and slant
BASIS_BITS = 8  # fractional bits of a basis value
AXIS_INPUTS = 7

_CUT_REACH = 4  # cells, over which the input that tells of a cut fades


class CellGrid(NamedTuple):
    """Along each axis, a voxel belongs to the cell that holds its centre. So widths differ by up to one voxel."""

    step: int  # in STEP_UNITs, from one voxel to WIDEST

    def cells_of(self, voxels: np.ndarray) -> np.ndarray:
        return (voxels * STEP_UNIT + STEP_UNIT // 2) // self.step

    def first_voxels(self, cells: np.ndarray) -> np.ndarray:
        return (cells * self.step + STEP_UNIT // 2 - 1) // STEP_UNIT

    def widths(self, cells: np.ndarray) -> np.ndarray:
        return self.first_voxels(cells + 1) - self.first_voxels(cells)

    def axis_inputs(self, low: int, high: int, last: int) -> np.ndarray:
        """[cell from `low` to `high`, forwards or backwards]: how near a cut is on each side, and five cells' widths.

        Where a chunk ends and the cloud does not, the network must not take the empty cells for the surface's edge.
        """
        cells = np.arange(low, high + 1)[:, None]
        gaps = np.hstack([cells - low, high - cells])
        cuts = np.maximum(_CUT_REACH - gaps, 0) * (UNIT // _CUT_REACH) * [low > 0, high < last]
        excess = (self.widths(cells + np.arange(-2, 3)) * STEP_UNIT - self.step) * (UNIT // STEP_UNIT)
        forwards = np.hstack([cuts[:, :1], excess, cuts[:, 1:]]).astype(np.int16)
        return np.stack([forwards, forwards[:, ::-1]], axis=1)

    def step_inputs(self) -> np.ndarray:
        """The step and its inverse, each scaled to be near 1."""
        return np.array([UNIT * self.step // (4 * STEP_UNIT), UNIT * 4 * STEP_UNIT // self.step], np.int16)
