"""One point for each occupied cell, at its centre."""

from __future__ import annotations

import numpy as np

from pcac_plugin.coders.upsampling.lattice import VoxelLattice
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.numerics.nearest import Matches
from pcac_plugin.numerics.voxels import sort_keys
from pcac_plugin.pipeline.resampling.transfer import Palette, transfer
from pcac_plugin.pipeline.rounding import round_to_step

_FEW_VOXELS = 16  # along a cell; with more, it matters little how the cells lie among the voxels


def merge(cloud: Cloud, step: float, lattice: VoxelLattice | None, palette: Palette | None) -> Cloud:
    """The cloud, whose positions are finite and on `lattice` if there is one, with one point a cell."""
    centers, offset = cell_centers(cloud.positions, step, lattice)
    distances = np.linalg.norm(np.subtract(cloud.positions, centers, dtype=np.float64) / step, axis=1)
    order, is_first = _by_cell(centers)
    starts, cell_in_order = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    least = np.minimum.reduceat(distances[order], starts)
    is_nearest = distances[order] == least[cell_in_order]
    forward = Matches(order, cell_in_order, distances)
    backward = Matches(cell_in_order[is_nearest], order[is_nearest], least)
    hints = {"position_grid": {"scale": [step] * 3, "offset": offset.tolist()}} if offset.any() else {}
    return Cloud(centers[order[starts]], transfer(cloud, forward, backward, palette), hints)


def cell_centers(positions: np.ndarray, step: float, lattice: VoxelLattice | None) -> tuple[np.ndarray, np.ndarray]:
    """The centre of each point's cell, and that of some cell: zero, unless cells must be fitted to the voxels."""
    if lattice is None or positions.dtype.kind != "f" or step > _FEW_VOXELS * lattice.size:
        return round_to_step(positions, step), np.zeros(3)
    offset = np.add(lattice.origin, (step - lattice.size) / 2)
    with np.errstate(over="ignore"):
        centers = (np.floor((positions - offset) / step + 0.5) * step + offset).astype(positions.dtype)
    return np.where(np.isfinite(centers), centers, positions).astype(positions.dtype), offset


def _by_cell(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in raster order of their cells, and which of those are the first of their cell."""
    keys = np.zeros(len(centers), np.int64)
    for axis in centers.T:
        values, ranks = np.unique(axis, return_inverse=True)
        if (int(keys.max()) + 1) * len(values) >> 63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * len(values) + ranks
    keys, order = sort_keys(keys)
    return order, np.diff(keys, prepend=-1) != 0
